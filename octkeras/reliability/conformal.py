"""Split conformal prediction sets."""

from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike

from octkeras.reliability.adaptable import Adaptable
from octkeras.reliability.quantiles import conformal_quantile


@keras.saving.register_keras_serializable("octkeras")
class ConformalSets(Adaptable):
    """Turn probabilities into sets, bool `[batch, classes]`, that hold the true class.

    They do so for `coverage` of new patients like the calibration ones, on average over
    calibration draws. With too few calibration patients, a set holds every class.

    Args:
        class_conditional: Give that guarantee for each class, not only over all of them.
    """

    def __init__(
        self, coverage: float = 0.99, *, class_conditional: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, such as 0.95, not {coverage}.")
        self.coverage, self.class_conditional = coverage, class_conditional

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.floors = self.add_weight(input_shape[-1:], "zeros", name="floors")

    def adapt(
        self, probabilities: ArrayLike, labels: ArrayLike, patients: ArrayLike | None = None
    ) -> None:
        """Fit on scans that fitted nothing else. Without `patients`, each scan is one."""
        if not self.built:
            self.build(np.shape(probabilities))
        self.floors.assign(
            conformal_floors(probabilities, labels, patients, self.coverage, self.class_conditional)
        )
        self.adapted = True

    def call(self, probabilities: Any) -> Any:
        self.require_adapted()
        return probabilities >= self.floors

    def get_config(self) -> dict[str, Any]:
        own = {"coverage": self.coverage, "class_conditional": self.class_conditional}
        return super().get_config() | own


def conformal_floors(
    probabilities: ArrayLike,
    labels: ArrayLike,
    patients: ArrayLike | None,
    coverage: float,
    class_conditional: bool,
) -> np.ndarray:
    """For each class, the least probability that enters the set."""
    probabilities, labels = np.asarray(probabilities), np.asarray(labels)
    patients = np.arange(len(labels)) if patients is None else np.asarray(patients)
    # -p ranks as the usual 1 - p does, and loses no digits of a tiny probability.
    scores, classes = -probabilities[np.arange(len(labels)), labels], probabilities.shape[1]
    if class_conditional:
        groups = [labels == c for c in range(classes)]
        limits = [conformal_quantile(scores[g], coverage, patients[g]) for g in groups]
    else:
        limits = [conformal_quantile(scores, coverage, patients)] * classes
    return np.maximum(-np.array(limits), 0)
