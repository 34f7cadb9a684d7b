"""Grad-CAM (Selvaraju et al., 2017) as a layer, so that it is exported with the verdict."""

from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable("octkeras")
class GradCAM(keras.layers.Layer):
    """Map where `[batch, h, w, c]` features raise a class's logit, as `[batch, h, w]` from 0 to 1.

    Call it on the features and the one-hot classes to explain.

    Args:
        head: A model from features to logits. A saturated softmax would give a blank map.
    """

    def __init__(self, head: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.head = head
        self.built = True

    def gradient(self, features: Any, classes: Any) -> Any:
        return ops.grad(lambda x: ops.sum(self.head(x, training=False) * classes))(features)

    def call(self, features: Any, classes: Any) -> Any:
        return weighted_map(features, ops.mean(self.gradient(features, classes), axis=(1, 2)))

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
    heat = ops.relu(ops.sum(features * weights, axis=-1))
    return heat / ops.maximum(ops.max(heat, axis=(1, 2), keepdims=True), 1e-30)
