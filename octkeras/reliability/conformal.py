"""Split conformal prediction sets."""

from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike

from octkeras.reliability.adaptable import Adaptable
from octkeras.reliability.thresholds import conformal_floors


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
        """Fit on scans that fitted nothing else. Without `patients`, each scan is one.

        `labels` are class indices, or rows of the classes that each label allows.
        """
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
