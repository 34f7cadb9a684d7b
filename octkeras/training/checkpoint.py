"""The state of a run after an epoch, in one file that is replaced whole or not at all."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from octkeras.data.writing import atomic_path

_GROUPS = ("model", "best", "optimizer")


@dataclass(frozen=True)
class Checkpoint:
    """`model` has the dropout seeds too; `best` is the best epoch's weights."""

    history: list[dict[str, Any]] = field(default_factory=list)
    model: list[np.ndarray] = field(default_factory=list)
    best: list[np.ndarray] = field(default_factory=list)
    optimizer: list[np.ndarray] = field(default_factory=list)

    def save(self, path: Path) -> None:
        arrays = {f"{g}/{i}": array for g in _GROUPS for i, array in enumerate(getattr(self, g))}
        with atomic_path(path) as temporary:
            np.savez(temporary, allow_pickle=False, history=json.dumps(self.history), **arrays)

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        with np.load(path, allow_pickle=False) as arrays:
            groups = {g: [arrays[key] for key in arrays if key.startswith(g)] for g in _GROUPS}
            return cls(json.loads(str(arrays["history"])), **groups)
