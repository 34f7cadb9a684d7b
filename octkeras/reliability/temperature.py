"""Temperature scaling (Guo et al., 2017)."""

from typing import Any

import keras
from keras import ops
from numpy.typing import ArrayLike

from octkeras.reliability.adaptable import Adaptable
from octkeras.reliability.thresholds import fit_temperature


@keras.saving.register_keras_serializable("octkeras")
class TemperatureScaling(Adaptable):
    """Turn logits `[batch, classes]` into calibrated probabilities, `softmax(logits / T)`.

    >>> import numpy as np
    >>> layer = TemperatureScaling()
    >>> layer.adapt([[2.0, 0.0]] * 4, [0, 0, 0, 1])  # right three times in four
    >>> layer(np.array([[2.0, 0.0]])).numpy().round(2)
    array([[0.75, 0.25]], dtype=float32)
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.temperature = self.add_weight((), "ones", name="temperature")
        self.built = True

    def adapt(self, logits: ArrayLike, labels: ArrayLike) -> None:
        """Fit on held-out scans, as `fit_temperature` says."""
        self.temperature.assign(fit_temperature(logits, labels))
        self.adapted = True

    def call(self, logits: Any) -> Any:
        self.require_adapted()
        return ops.softmax(logits / self.temperature)
