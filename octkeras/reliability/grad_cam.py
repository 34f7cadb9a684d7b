"""Grad-CAM (Selvaraju et al., 2017) as a layer, so that it is exported with the verdict."""

import math
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from octkeras.models.tracing import trace_head

STEP = 1 / 4096  # of the features' own size: small for a head, and large for float32's rounding
_POOLS = (layers.GlobalAveragePooling2D, layers.GlobalMaxPooling2D)


@keras.saving.register_keras_serializable("octkeras")
class GradCAM(keras.layers.Layer):
    """Map where `[batch, h, w, c]` features raise a class's logit, as `[batch, h, w]` from 0 to 1.

    Call it on the features and the one-hot classes to explain.

    Grad-CAM at a position is the logit's slope as that position's vector is added everywhere. So
    it is measured by small steps, in one batch of forward passes, and any head that exports has a
    heatmap. ONNX has no gradient operators.

    Args:
        head: A model from features to logits. A saturated softmax would give a blank map.
    """

    def __init__(self, head: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.head = self.stepped = head
        self.pool = layers.Identity(dtype="float32")
        # A step that is the same everywhere can as well be taken after a global pool.
        traced = trace_head(head)
        first = next(s for s in traced.steps if not isinstance(s.layer, layers.Identity))
        if isinstance(first.layer, _POOLS) and any(first is s for s in traced.passages()):
            self.pool, self.stepped = first.layer, keras.Model(first.output, traced.logits)
        self.built = True

    def call(self, features: Any, classes: Any) -> Any:
        height, width, channels = features.shape[1:]
        vectors = ops.reshape(features, (-1, height * width, channels))
        lengths = ops.sqrt(ops.sum(vectors * vectors, axis=-1, keepdims=True))
        step = STEP * ops.mean(lengths, axis=1, keepdims=True)
        if height * width > channels:  # fewer passes, with a step along each channel
            steps = step * np.eye(channels, dtype="float32")
            return weighted_map(features, self._rises(features, steps, classes))
        steps = step * vectors / ops.maximum(ops.max(lengths, axis=1, keepdims=True), 1e-30)
        return to_unit_peak(ops.reshape(self._rises(features, steps, classes), (-1, height, width)))

    def _rises(self, features: Any, steps: Any, classes: Any) -> Any:
        """How each of the `[batch, n, c]` steps raises the class's logit."""
        start, (_, count, channels) = self.pool(features), steps.shape
        steps = ops.pad(steps, ((0, 0), (1, 0), (0, 0)))
        moved = ops.reshape(start, (-1, 1, math.prod(start.shape[1:-1]), channels))
        moved = ops.reshape(moved + ops.expand_dims(steps, 2), (-1, *start.shape[1:]))
        logits = ops.reshape(
            self.stepped(moved, training=False), (-1, count + 1, classes.shape[-1])
        )
        logits = ops.sum(logits * ops.expand_dims(classes, 1), axis=-1)
        return logits[:, 1:] - logits[:, :1]

    def compute_output_shape(self, features_shape: tuple[int, ...]) -> tuple[int, ...]:
        return features_shape[:-1]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"head": keras.saving.serialize_keras_object(self.head)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> GradCAM:
        return cls(**config | {"head": keras.saving.deserialize_keras_object(config["head"])})


def weighted_map(features: Any, weights: Any) -> Any:
    """What every CAM ends with: the channels summed by `[batch, c]` weights, cut at 0, peak 1."""
    weights = ops.expand_dims(ops.expand_dims(weights, 1), 1)
    return to_unit_peak(ops.sum(features * weights, axis=-1))


def to_unit_peak(heat: Any) -> Any:
    return ops.relu(heat) / ops.maximum(ops.max(heat, axis=(1, 2), keepdims=True), 1e-30)
