"""What a network's own attention layers attend to."""

import keras
import numpy as np

from octkeras.models.cbam import CBAM
from octkeras.models.graph import replay
from octkeras.models.transformer import SelfAttention
from octkeras.reliability.verdict import classifier_of


def attention_maps(model: keras.Model, scans: np.ndarray) -> dict[str, np.ndarray]:
    """Each attention layer's maps, by the layer's name.

    A CBAM gives its spatial attention, `[scans, rows, columns]` from 0 to 1. A Transformer block
    gives `[scans, heads, rows, columns]`: the attention that each position receives, averaged
    over the positions that pay it, so each map sums to 1.
    """
    maps: dict[str, list[np.ndarray]] = {}

    def call(layer: keras.Operation, *args: object, **kwargs: object) -> object:
        if isinstance(layer, CBAM):
            maps.setdefault(layer.name, []).append(np.asarray(layer.attention(*args)[1])[..., 0])
        elif isinstance(layer, SelfAttention):
            received = np.asarray(layer.attention(*args)).mean(axis=2)
            grid = network.get_layer("features").output.shape[1:3]
            maps.setdefault(layer.name, []).append(received.reshape(*received.shape[:2], *grid))
        return layer(*args, **kwargs)

    network = classifier_of(model)
    if any(isinstance(layer, CBAM | SelfAttention) for layer in network.layers):
        for start in range(0, len(scans), 8):
            replay(network, keras.ops.cast(scans[start : start + 8], "float32"), call)
    return {name: np.concatenate(parts) for name, parts in maps.items()}
