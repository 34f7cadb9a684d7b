"""Temperature scaling (Guo et al., 2017)."""

from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike
from scipy import optimize, special

from octkeras.reliability.adaptable import Adaptable


@keras.saving.register_keras_serializable("octkeras")
class TemperatureScaling(Adaptable):
    """Turn logits `[batch, classes]` into calibrated probabilities, `softmax(logits / T)`.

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
        """Choose the T from 0.05 to 20 that makes held-out `labels` most likely.

        If no scan is misclassified, the likelihood grows without end as T falls. T is then 1.
        """
        logits, labels = np.asarray(logits, float), np.asarray(labels)

        def loss(log_t: float) -> float:
            log_p = special.log_softmax(logits / np.exp(log_t), axis=1)
            return -log_p[np.arange(len(labels)), labels].mean()

        best = optimize.minimize_scalar(loss, bounds=np.log([0.05, 20]), method="bounded").x
        self.temperature.assign(np.exp(best) if (logits.argmax(1) != labels).any() else 1.0)
        self.adapted = True

    def call(self, logits: Any) -> Any:
        self.require_adapted()
        return ops.softmax(logits / self.temperature)
