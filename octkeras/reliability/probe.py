"""Small heads that are fitted on frozen features."""

from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from octkeras.reliability.adaptable import Adaptable
from octkeras.reliability.grad_cam import to_unit_peak
from octkeras.reliability.logistic import fit_logistic

FINER = 2  # how many times finer than the features a lesion map is drawn


@keras.saving.register_keras_serializable("octkeras")
class Probe(Adaptable):
    """The probability `[batch]` that vectors `[batch, width]` are of any kind but the first.

    It is a logistic regression with a class for each kind, so that each has a boundary of its own.
    """

    def __init__(self, kinds: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kinds = kinds

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.kernel = self.add_weight((input_shape[-1], self.kinds), "zeros", name="kernel")
        self.bias = self.add_weight((self.kinds,), "zeros", name="bias")

    def adapt(self, vectors: ArrayLike, kinds: ArrayLike, *, penalty: float = 1e-3) -> None:
        """The first kind weighs as much as all the others together."""
        vectors, kinds = np.asarray(vectors), np.asarray(kinds)
        weights = 1 / np.bincount(kinds)[kinds] / np.where(kinds > 0, self.kinds - 1, 1)
        if not self.built:
            self.build(vectors.shape)
        self.set_weights(fit_logistic(vectors, np.eye(self.kinds)[kinds] > 0, weights, penalty))
        self.adapted = True

    def call(self, vectors: Any) -> Any:
        self.require_adapted()
        return ops.sum(ops.softmax(ops.matmul(vectors, self.kernel) + self.bias)[:, 1:], axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"kinds": self.kinds}


@keras.saving.register_keras_serializable("octkeras")
class LesionMap(Adaptable):
    """A class activation map (Zhou et al., 2016) from a linear head on a middle layer.

    Call it on `[batch, h, w, c]` features and one-hot classes, for `[batch, 2h, 2w]` from 0 to 1.
    A middle layer sees less of the scan than the last, so its map stays on the lesion.

    Args:
        shift: How far, in cells, the features lie below what they describe. Sideways, training
            on mirrored scans has centred them.
    """

    def __init__(self, classes: int, shift: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes, self.shift = classes, shift

    def build(self, features_shape: tuple[Any, ...]) -> None:
        self.kernel = self.add_weight((self.classes, features_shape[-1]), "zeros", name="kernel")
        self.origin = self.add_weight(features_shape[-1:], "zeros", name="origin")

    def adapt(self, pooled: ArrayLike, allowed: np.ndarray) -> None:
        """Fit on the features' global averages, and the classes that each label allows."""
        pooled = np.asarray(pooled)
        kernel, _ = fit_logistic(pooled, allowed, np.ones(len(pooled)), penalty=0.03)
        if not self.built:
            self.build((None, None, None, pooled.shape[-1]))
        self.set_weights([kernel.T, pooled.mean(axis=0)])
        self.adapted = True

    def call(self, features: Any, classes: Any) -> Any:
        self.require_adapted()
        height, width, channels = features.shape[1:]
        weights = ops.expand_dims(ops.matmul(classes, self.kernel), -1)
        heat = ops.matmul(ops.reshape(features, (-1, height * width, channels)), weights)
        heat = ops.reshape(heat - ops.matmul(self.origin[None], weights), (-1, height, width))
        down, across = _cubic(height, self.shift), _cubic(width, 0)
        return to_unit_peak(ops.matmul(ops.matmul(down, heat), across.T))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"classes": self.classes, "shift": self.shift}


def _cubic(cells: int, shift: float) -> np.ndarray:
    """The matrix `[FINER x cells, cells]` of Catmull-Rom interpolation."""
    places = (np.arange(cells * FINER) + 0.5) / FINER - 0.5 + shift
    gap = np.abs(places.clip(0, cells - 1)[:, None] - np.arange(cells))
    near, far = (1.5 * gap - 2.5) * gap**2 + 1, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2
    weights = np.where(gap < 1, near, np.where(gap < 2, far, 0))
    return (weights / weights.sum(axis=1, keepdims=True)).astype("float32")
