"""Call Keras callbacks from this package's training loop, as `model.fit` would."""

from collections.abc import Sequence

import keras
import numpy as np

from octkeras.training.trainer import Trainer


class Hooks(keras.callbacks.CallbackList):
    """One stage's callbacks. Once one of them sets the learning rate, the schedule gives way."""

    def __init__(
        self,
        callbacks: Sequence[keras.callbacks.Callback],
        trainer: Trainer,
        epochs: int,
        steps: int,
    ) -> None:
        if callbacks:
            trainer.model.optimizer = trainer.optimizer
        trainer.model.stop_training = False
        super().__init__(
            list(callbacks), model=trainer.model, epochs=epochs, steps=steps, verbose=0
        )
        self._rate, self._taken_over = trainer.adamw.learning_rate, False

    @property
    def stopped(self) -> bool:
        return bool(self.model.stop_training)

    def begin_epoch(self, epoch: int, scheduled: np.ndarray) -> np.ndarray:
        """The epoch's learning rates."""
        before = self._rate.numpy()
        self.on_epoch_begin(epoch)
        self._taken_over |= self._rate.numpy() != before
        return np.full(len(scheduled), self._rate.numpy()) if self._taken_over else scheduled

    def end_epoch(self, epoch: int, logs: dict[str, float]) -> None:
        before = self._rate.numpy()
        self.on_epoch_end(epoch, logs)
        self._taken_over |= self._rate.numpy() != before
