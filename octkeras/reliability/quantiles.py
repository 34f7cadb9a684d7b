"""Quantiles in which every patient counts once, however many scans they have."""

import math

import numpy as np
from numpy.typing import ArrayLike

from octkeras.splits.sample_size import ROUNDING


def patient_weights(patients: ArrayLike | None, scans: int) -> np.ndarray:
    """1 / (the scans of its patient) for each scan. With no ids, each scan is a patient."""
    if patients is None:
        return np.ones(scans)
    _, patient, counts = np.unique(np.asarray(patients), return_inverse=True, return_counts=True)
    return 1 / counts[patient]


def quantile(scores: ArrayLike, level: float, patients: ArrayLike | None = None) -> float:
    scores = np.asarray(scores)
    weights = patient_weights(patients, len(scores))
    return float(
        np.quantile(scores, level * (1 - ROUNDING), weights=weights, method="inverted_cdf")
    )


def conformal_quantile(
    scores: ArrayLike, coverage: float, patients: ArrayLike | None = None
) -> float:
    """The least score that covers `coverage` of the patients and one more, who is at infinity.

    With one scan a patient, this is the ceil((n + 1) x coverage)-th smallest score.

    >>> conformal_quantile(np.arange(1, 100), 0.9), conformal_quantile(np.arange(1, 99), 0.99)
    (90.0, inf)
    """
    scores = np.asarray(scores)
    order, weights = np.argsort(scores), patient_weights(patients, len(scores))
    needed = coverage * (round(weights.sum()) + 1) * (1 - ROUNDING)
    rank = np.searchsorted(np.cumsum(weights[order]), needed)
    return float(scores[order[rank]]) if rank < len(scores) else math.inf
