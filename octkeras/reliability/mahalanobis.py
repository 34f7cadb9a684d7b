"""The Mahalanobis distance to the nearest class (Lee et al., 2018)."""

from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from octkeras.reliability.adaptable import Adaptable


@keras.saving.register_keras_serializable("octkeras")
class MahalanobisScore(Adaptable):
    """The squared distance `[batch]` from vectors `[batch, width]` to the nearest class mean.

    The classes share one Ledoit-Wolf covariance, kept as a whitening: an inverse covariance would
    lose digits in float32.
    """

    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = classes

    def build(self, input_shape: tuple[Any, ...]) -> None:
        width = input_shape[-1]
        self.origin = self.add_weight((width,), "zeros", name="origin")
        self.whitening = self.add_weight((width, width), "zeros", name="whitening")
        self.centres = self.add_weight((self.classes, width), "zeros", name="centres")

    def adapt(self, vectors: ArrayLike, labels: ArrayLike) -> None:
        """Fit on training scans, among which is every class."""
        from sklearn.covariance import ledoit_wolf  # slow to import, and not needed to predict

        vectors, labels = np.asarray(vectors, float), np.asarray(labels)
        if missing := set(range(self.classes)) - set(labels.tolist()):
            raise ValueError(f"Every class needs a training vector; {sorted(missing)} have none.")
        means = np.stack([vectors[labels == c].mean(axis=0) for c in range(self.classes)])
        covariance, _ = ledoit_wolf(vectors - means[labels], assume_centered=True)
        variances, axes = np.linalg.eigh(covariance)
        whitening = axes / np.sqrt(np.maximum(variances, 1e-9 * variances.max() + 1e-20))
        origin = vectors.mean(axis=0)
        if not self.built:
            self.build(vectors.shape)
        self.set_weights([origin, whitening, (means - origin) @ whitening])
        self.adapted = True

    def means(self) -> np.ndarray:
        """Each class's mean vector."""
        origin, whitening, centres = (x.astype(float) for x in self.get_weights())
        return origin + centres @ (whitening / np.sum(whitening**2, axis=0)).T  # orthogonal axes

    def call(self, vectors: Any) -> Any:
        self.require_adapted()
        white = ops.matmul(vectors - self.origin, self.whitening)
        gaps = ops.expand_dims(white, 1) - self.centres
        return ops.min(ops.sum(gaps * gaps, axis=-1), axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"classes": self.classes}
