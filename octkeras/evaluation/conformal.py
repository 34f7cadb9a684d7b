"""What prediction sets cover, and where they hesitate. No threshold is fitted here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from octkeras.evaluation.bootstrap import PatientBootstrap, Share


@dataclass(frozen=True)
class Coverage:
    """How prediction sets fared on some scans.

    Attributes:
        by_scan: The share of sets that hold the true class.
        by_patient: The same with each patient counting once, which is what is guaranteed.
        ambiguous: The share of sets with two classes or more.
        empty: How many sets hold none.
    """

    by_scan: Share
    by_patient: Share
    ambiguous: Share
    empty: int
    mean_size: float


@dataclass(frozen=True)
class ChiSquare:
    """Pearson's test. It is only rough where `least_expected`, a cell's count, is below 5."""

    statistic: float = np.nan
    degrees_of_freedom: int = 0
    p_value: float = np.nan
    least_expected: float = np.nan


def prediction_sets(probabilities: np.ndarray, floors: Sequence[float]) -> np.ndarray:
    """bool [n, classes]: the classes that reach their floors, in float32 as in the graph."""
    return np.asarray(probabilities, np.float32) >= np.asarray(floors, np.float32)


def coverage(
    sets: np.ndarray,
    truth: np.ndarray,
    bootstrap: PatientBootstrap,
    *,
    among: np.ndarray | None = None,
) -> Coverage:
    """Measure prediction sets.

    Args:
        sets: bool [n, classes].
        truth: int [n]. Scans marked -1 are left out: no set can hold a class the model lacks.
        among: bool [n], the scans to count; all by default.
    """
    among = truth >= 0 if among is None else among & (truth >= 0)
    covered, sizes = sets[np.arange(len(truth)), truth], sets.sum(axis=1)
    return Coverage(
        by_scan=bootstrap.share(covered, among),
        by_patient=bootstrap.share(covered, among, per_patient=True),
        ambiguous=bootstrap.share(sizes > 1, among),
        empty=int(np.sum(sizes[among] == 0)),
        mean_size=float(sizes[among].mean() if among.any() else np.nan),
    )


def ambiguity_test(sets: np.ndarray, truth: np.ndarray) -> ChiSquare:
    """Test whether some classes get ambiguous sets more often, taking scans as independent.

    Args:
        sets: bool [n, classes].
        truth: int [n].
    """
    table = stats.contingency.crosstab(truth, sets.sum(axis=1) > 1).count
    if min(table.shape) < 2:
        return ChiSquare()
    statistic, p_value, freedom, expected = stats.chi2_contingency(table, correction=False)
    return ChiSquare(float(statistic), int(freedom), float(p_value), float(expected.min()))


def pairings(sets: np.ndarray) -> dict[tuple[int, ...], int]:
    """Count each combination of classes among the ambiguous sets, the commonest first."""
    kinds, counts = np.unique(sets[sets.sum(axis=1) > 1], axis=0, return_counts=True)
    return {
        tuple(np.flatnonzero(kinds[row]).tolist()): int(counts[row])
        for row in np.argsort(-counts, kind="stable")
    }
