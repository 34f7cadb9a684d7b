"""What a network's own attention layers attend to."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from octkeras.models.cbam import CBAM
from octkeras.models.framing import RetinaWindow, over_whole_scan
from octkeras.models.graph import replay
from octkeras.models.inference import compiled
from octkeras.models.tracing import Trace, trace
from octkeras.models.transformer import SelfAttention
from octkeras.reliability.verdict import classifier_of


def attention_maps(model: keras.Model, scans: np.ndarray) -> dict[str, np.ndarray]:
    """Each attention layer's maps, by the layer's name.

    A CBAM gives its spatial attention, `[scans, rows, columns]` from 0 to 1. A Transformer block
    gives `[scans, heads, rows, columns]`: the attention that each position receives, averaged
    over the positions that pay it, so each map sums to 1.
    """
    attend = _compiled_attention(model)
    batches = [attend(scans[i : i + 8].astype(np.float32)) for i in range(0, len(scans), 8)]
    found = keras.tree.map_structure(lambda *parts: np.concatenate(parts), *batches)
    uncrop = _uncropper_of(model)
    return {name: uncrop(maps, scans) if maps.ndim == 3 else maps for name, maps in found.items()}


def uncropper(traced: Trace) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """From a network's maps and their scans, or one for all, to maps over the whole scan."""
    windows = [output for layer, _, output in traced.steps if isinstance(layer, RetinaWindow)]
    if not windows:
        return lambda maps, scans: maps
    window = compiled(keras.Model(traced.source, windows[0]))
    return lambda maps, scans: np.asarray(over_whole_scan(maps, window(scans)))


@lru_cache(maxsize=4)
def _uncropper_of(model: keras.Model) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    return uncropper(trace(classifier_of(model), policy=None))


@lru_cache(maxsize=4)
def _compiled_attention(model: keras.Model) -> Callable[[np.ndarray], dict[str, Any]]:
    network = classifier_of(model)

    @tf.function(input_signature=[tf.TensorSpec(network.inputs[0].shape)], autograph=False)
    def attend(scans: tf.Tensor) -> dict[str, Any]:
        maps = {}

        def call(layer: keras.Operation, *args: Any, **kwargs: Any) -> Any:
            if isinstance(layer, CBAM):
                maps[layer.name] = layer.attention(*args)[1][..., 0]
            elif isinstance(layer, SelfAttention):
                received = keras.ops.mean(layer.attention(*args), axis=2)
                grid = network.get_layer("features").output.shape[1:3]
                maps[layer.name] = keras.ops.reshape(received, (-1, received.shape[1], *grid))
            return layer(*args, **kwargs)

        replay(network, scans, call)
        return maps

    return attend
