"""Paired tests between two models. Every difference is the first minus the second."""

from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

from octkeras.contract import OctkerasError
from octkeras.evaluation.bootstrap import Estimate, PatientBootstrap, proportion


@dataclass(frozen=True)
class McNemar:
    """Two models on the same scans.

    Attributes:
        only_first, only_second: How many scans that model alone got right.
        p_value: Exact and two-sided. It takes scans to be independent.
        difference: In accuracy, with an interval that resamples patients.
    """

    only_first: int
    only_second: int
    p_value: float
    difference: Estimate


@dataclass(frozen=True)
class PairedTTest:
    """Two models on the same folds.

    Attributes:
        difference: The mean difference, with its t interval.
        d_z: That mean over the differences' standard deviation, with its noncentral t interval.
    """

    difference: Estimate
    t: float
    degrees_of_freedom: int
    p_value: float
    d_z: Estimate


def mcnemar(first: ArrayLike, second: ArrayLike, *, patients: ArrayLike | None = None) -> McNemar:
    """McNemar's exact test.

    Args:
        first, second: bool [n], whether each model was right on each scan.
        patients: [n]. By default each scan is a patient of its own.
    """
    differences = _differences(first, second, least=1)
    wins, losses = int(np.sum(differences > 0)), int(np.sum(differences < 0))
    p_value = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1.0
    units = np.arange(len(differences)) if patients is None else np.asarray(patients)
    # Put on a scale of 0 to 1, for `proportion`: by percentiles, four wins to none would be a gain.
    draws = (PatientBootstrap(units).means(differences) + 1) / 2
    _, low, high = astuple(proportion(draws, patients=len(np.unique(units))))
    difference = Estimate(float(differences.mean()), 2 * low - 1, 2 * high - 1)
    return McNemar(wins, losses, float(p_value), difference)


def paired_t_test(first: ArrayLike, second: ArrayLike) -> PairedTTest:
    """The two-sided paired t-test, with Cohen's d_z. Constant or NaN differences leave it NaN.

    Args:
        first, second: float [folds], each model's score on each fold.

    Example:
        >>> round(paired_t_test([3, 5, 7], [2, 3, 4]).d_z.value, 2)
        2.0
    """
    differences = _differences(first, second, least=2)
    mean, freedom = float(differences.mean()), len(differences) - 1
    if np.isnan(mean) or np.allclose(differences, mean, rtol=1e-9, atol=0):
        return PairedTTest(Estimate(mean), np.nan, freedom, np.nan, Estimate())
    test = stats.ttest_1samp(differences, 0)
    t = float(test.statistic)
    shifts = [t, _noncentrality(t, freedom, 0.975), _noncentrality(t, freedom, 0.025)]
    return PairedTTest(
        difference=Estimate(mean, *map(float, test.confidence_interval())),
        t=t,
        degrees_of_freedom=freedom,
        p_value=float(test.pvalue),
        d_z=Estimate(*(shift / len(differences) ** 0.5 for shift in shifts)),
    )


def _differences(first: ArrayLike, second: ArrayLike, *, least: int) -> np.ndarray:
    a, b = np.asarray(first, np.float64), np.asarray(second, np.float64)
    if a.ndim != 1 or a.shape != b.shape or len(a) < least:
        raise OctkerasError(
            f"A paired test needs two lists of one length, at least {least}; "
            f"got shapes {a.shape} and {b.shape}."
        )
    return a - b


def _noncentrality(t: float, freedom: int, quantile: float) -> float:
    """The shift at which the observed t would be that quantile of its distribution."""

    def excess(shift: float) -> float:
        # SciPy gives NaN far out in the tails, where the answer is 0 or 1.
        return np.nan_to_num(stats.nct.cdf(t, freedom, shift), nan=shift < t) - quantile

    reach = 4 + 2 * abs(t)
    return float(optimize.brentq(excess, t - reach, t + reach))
