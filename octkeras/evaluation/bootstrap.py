"""95% confidence intervals that resample patients, because a patient's scans are alike."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

_CHUNK = 128


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% confidence interval. Whatever is undefined is NaN."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class Share(Estimate):
    """An estimate that rests on `count` scans out of `total`."""

    count: int = 0
    total: int = 0


class PatientBootstrap:
    """Draws of the patients with replacement, shared by every measure of one data set.

    A draw is a weight for each patient, so one matrix product evaluates a sum on all of them.
    Draw 0 is the data as they are.

    Args:
        patients: [n], the patient of each scan.

    Example:
        >>> bootstrap = PatientBootstrap(["a", "a", "b", "c"])
        >>> bootstrap.share(np.array([True, True, False, True])).value
        0.75
    """

    def __init__(self, patients: np.ndarray, *, draws: int = 1000, seed: int = 0) -> None:
        names, self._patient = np.unique(patients, return_inverse=True)
        count, scans = len(names), len(self._patient)
        rng = np.random.default_rng(seed)
        self._weights = np.ones((1 + draws, count), np.float32)
        for weights in self._weights[1:]:
            weights[:] = np.bincount(rng.integers(count, size=count), minlength=count)
        self._members = sparse.csr_array((np.ones(scans), (self._patient, np.arange(scans))))

    def patients(self, among: np.ndarray) -> int:
        """How many patients the scans in a mask [n] come from."""
        return len(np.unique(self._patient[among]))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum values [n, ...] over the scans of each draw, giving [1 + draws, ...]."""
        sums = self._members @ np.asarray(values, np.float64)
        return np.concatenate([weights @ sums for weights in self._chunks()])

    def scan_weights(self) -> Iterator[np.ndarray]:
        """Each scan's weight in each draw, as [some draws, n] at a time to bound memory."""
        return (weights[:, self._patient] for weights in self._chunks())

    def share(
        self, hits: np.ndarray, among: np.ndarray | None = None, *, per_patient: bool = False
    ) -> Share:
        """The share of the scans in `among` (bool [n]; all by default) that are `hits` (bool [n]).

        With `per_patient`, each patient counts once, however many scans they have.
        """
        among = np.ones(len(hits), bool) if among is None else among
        weights = among.astype(np.float64)
        if per_patient:
            weights = weights / (self._members @ weights).clip(1)[self._patient]
        part, whole = self.totals(np.column_stack([hits * weights, weights])).T
        count, total = int(np.sum(hits & among)), int(among.sum())
        found = proportion(ratio(part, whole), patients=self.patients(among), trials=total)
        return Share(found.value, found.low, found.high, count, total)

    def mean(self, values: np.ndarray) -> Estimate:
        """The mean of values [n], with a percentile interval unless every draw agrees."""
        draws = self.totals(values) / self.totals(np.ones(len(values)))
        if np.ptp(draws) < 1e-12:
            return Estimate(float(draws[0]))
        return Estimate(float(draws[0]), *np.quantile(draws[1:], [0.025, 0.975]).tolist())

    def _chunks(self) -> list[np.ndarray]:
        return np.split(self._weights, range(_CHUNK, len(self._weights), _CHUNK))


def proportion(draws: np.ndarray, *, patients: int, trials: int) -> Estimate:
    """Korn and Graubard's interval for a measure between 0 and 1.

    The variance over draws says how many independent scans the data are worth, and the interval
    is Clopper and Pearson's for that many. Percentiles of the draws are too narrow when errors are
    few, and with none they would claim certainty; here each patient then counts as one trial.

    Args:
        draws: [1 + draws], the measure on the data and then on each draw; NaN where undefined.
        patients: How many patients the measure rests on.
        trials: Its denominator, which is the most that the data can be worth.
    """
    if np.isnan(draws[0]):
        return Estimate()
    value, variance = float(np.clip(draws[0], 0, 1)), np.nanvar(draws)
    worth = float(patients)
    if patients > 1 and variance > 1e-14 and 0 < value < 1:
        few_patients = (stats.t.ppf(0.975, trials - 1) / stats.t.ppf(0.975, patients - 1)) ** 2
        worth = max(1.0, min(value * (1 - value) / variance, trials) * few_patients)
    hits, misses = worth * value, worth * (1 - value)
    low = stats.beta.ppf(0.025, hits, misses + 1) if hits else 0.0
    high = stats.beta.ppf(0.975, hits + 1, misses) if misses else 1.0
    return Estimate(value, float(low), float(high))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Divide, giving NaN for 0 / 0 without a warning."""
    with np.errstate(invalid="ignore"):
        return np.divide(part, whole)
