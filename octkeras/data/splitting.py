"""Splits and folds in which no patient, and no copy of a scan, sits on two sides."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from octkeras.contract import OctkerasError
from octkeras.data.assignment import assign_patients

__all__ = ["Split", "assign_patients", "folds", "split_dataset", "with_patients"]

SplitBy = Literal["patient", "image"]


@dataclass(frozen=True)
class Split:
    table: pd.DataFrame
    notes: tuple[str, ...]


def split_dataset(
    table: pd.DataFrame,
    *,
    validation: float = 0.10,
    calibration: float = 0.15,
    test: float = 0.10,
    by: SplitBy = "patient",
    seed: int = 42,
) -> Split:
    table = with_patients(table, by)
    shares = {"validation": validation, "calibration": calibration, "test": test}
    roles = assign_patients(table, {"train": 1 - sum(shares.values()), **shares}, seed)
    return Split(table.assign(split=roles), ())


def with_patients(table: pd.DataFrame, by: SplitBy) -> pd.DataFrame:
    if by == "image":
        return table.assign(patient=[f"scan-{group}" for group in table["copy_group"]])
    if (table["patient"] == "").any():
        raise OctkerasError("No patient can be told. Pass --set split_by=image.")
    return table


def folds(table: pd.DataFrame, k: int, *, by: SplitBy = "patient", seed: int = 42) -> np.ndarray:
    shares = {str(fold): 1.0 for fold in range(k)}
    return assign_patients(with_patients(table, by), shares, seed).to_numpy(dtype=int)
