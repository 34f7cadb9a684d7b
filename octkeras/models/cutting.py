"""Cut a classifier into a trunk, which runs once a scan, and a head."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers

from octkeras.models.cbam import CBAM
from octkeras.models.framing import RetinaWindow
from octkeras.models.graph import replay
from octkeras.models.tracing import Trace

SPATIAL = "spatial_"
"""Begins the name of a CBAM's spatial attention among a trunk's outputs."""


def cut(
    traced: Trace,
    *,
    features: str,
    embedding: str | None = None,
    pooled: Sequence[str] = (),
    middle: str | None = None,
) -> tuple[keras.Model, keras.Model]:
    """Cut at the layer `features`.

    Returns:
        The trunk, from scans to a dict: `features`; `pooled_<n>`, the global average of each layer
        in `pooled`; the map `middle`; and any attention maps and retina window. And the head, from
        features to `{"embedding", "logits"}`.
    """
    maps = traced.spatial(features)
    vector = traced.tensor(embedding) if embedding else traced.embedding()
    if len(vector.shape) != 2:
        vector = layers.Flatten(dtype="float32", name="flat_embedding")(vector)
    head = keras.Model(maps, {"embedding": vector, "logits": traced.logits}, name="head")
    outputs = {"features": maps} | ({"middle": traced.spatial(middle)} if middle else {})
    for i, name in enumerate(pooled):
        pool = layers.GlobalAveragePooling2D(dtype="float32", name=f"pooled_{i}")
        outputs[pool.name] = pool(traced.spatial(name))
    return _with_insides(keras.Model(traced.source, outputs)), head


def _with_insides(trunk: keras.Model) -> keras.Model:
    insides = {}

    def call(layer: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        if isinstance(layer, CBAM):
            output, insides[SPATIAL + layer.name] = layer.copy(return_attention=True)(*args)
            return output
        output = layer(*args, **kwargs)
        if isinstance(layer, RetinaWindow):
            insides["window"] = output
        return output

    source = keras.Input(trunk.input_shape[1:], name="source")
    return keras.Model(source, replay(trunk, source, call)[0] | insides, name="trunk")
