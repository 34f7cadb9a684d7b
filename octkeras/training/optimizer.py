"""AdamW with a slower rate for pretrained weights."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from octkeras.private_api import Adam


@keras.saving.register_keras_serializable("octkeras")
class TwoRateAdamW(Adam):
    """AdamW in which the `slow` variables move at `slow_factor` times the learning rate.

    Unlike `keras.optimizers.MultiOptimizer` it has one `learning_rate`, which `ReduceLROnPlateau`
    can drive, and its `global_clipnorm` spans both groups.

    Args:
        slow: The `path` of each slow variable.
        decay_rate: Decoupled weight decay, which follows each group's own rate.
    """

    def __init__(
        self,
        learning_rate: float = 5e-4,
        *,
        slow: Sequence[str] = (),
        slow_factor: float = 0.1,
        decay_rate: float = 1e-4,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **{"epsilon": 1e-8, **kwargs})
        self.slow, self.slow_factor, self.decay_rate = tuple(slow), slow_factor, decay_rate

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._factors = tuple(self.slow_factor if v.path in self.slow else 1.0 for v in variables)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        factor = self._factors[self.index_of(variable)]
        rate = ops.cast(learning_rate, variable.dtype) * factor
        self.assign_sub(variable, variable * (rate * self.decay_rate))
        super().update_step(gradient, variable, rate)

    def get_config(self) -> dict[str, Any]:
        own = {"slow": self.slow, "slow_factor": self.slow_factor, "decay_rate": self.decay_rate}
        return super().get_config() | own
