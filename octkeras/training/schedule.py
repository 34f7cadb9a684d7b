"""Learning rates and early stopping, as functions of the history, so a resumed run has no more
state to restore than that."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from octkeras.runs.settings import Settings

type History = Sequence[Mapping[str, Any]]
MIN_LEARNING_RATE = 1e-6
WARM_UP_SHARE = 0.1


def best_epoch(history: History, settings: Settings) -> int:
    """The index of the epoch whose weights are kept. The loss settles a tie in accuracy."""
    merit = {
        "accuracy": lambda i: (history[i]["val_accuracy"], -history[i]["val_loss"]),
        "loss": lambda i: -history[i]["val_loss"],
        "last": lambda i: i,
    }[settings.monitor]
    return max(range(len(history)), key=merit)


def should_stop(history: History, settings: Settings) -> bool:
    if not history or settings.patience is None:
        return False
    return len(history) - 1 - best_epoch(history, settings) >= settings.patience


def learning_rates(history: History, settings: Settings, steps: int) -> np.ndarray:
    """The rate at each step of the epoch that follows this stage's `history`."""
    if settings.schedule == "cosine":
        done = (len(history) + (np.arange(steps) + 0.5) / steps) / settings.epochs
        decay = (1 + np.cos(np.pi * (done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2
        return settings.learning_rate * np.where(done < WARM_UP_SHARE, done / WARM_UP_SHARE, decay)
    rate, waited = settings.learning_rate, 0
    for epoch in range(len(history)):
        waited = 0 if best_epoch(history[: epoch + 1], settings) == epoch else waited + 1
        if waited > settings.plateau_patience:  # as PyTorch counts; Keras cuts an epoch sooner
            rate, waited = max(rate * settings.plateau_factor, min(rate, MIN_LEARNING_RATE)), 0
    return np.full(steps, rate)
