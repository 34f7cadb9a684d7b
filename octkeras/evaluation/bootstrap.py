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
        self._weights = np.ones((1 + draws, count), np.uint8)  # no patient is drawn 256 times
        for weights in self._weights[1:]:
            weights[:] = np.bincount(rng.integers(count, size=count), minlength=count)
        self._members = sparse.csr_array((np.ones(scans), (self._patient, np.arange(scans))))

    def patients(self, among: np.ndarray) -> int:
        """How many patients the scans in a mask [n] come from."""
        return len(np.unique(self._patient[among]))

    def effective(self, weights: np.ndarray) -> float:
        """How many equal patients the scans' weights [n] are worth (Kish, 1965).

        A patient with many scans can move a share by far more than one in so many patients.
        """
        each = self._members @ np.asarray(weights, np.float64)
        return float(each.sum() ** 2 / max(each @ each, 1e-300))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum values [n, ...] over the scans of each draw, giving [1 + draws, ...]."""
        sums = self._members @ np.asarray(values, np.float64)
        # einsum, because BLAS threads stall on so thin a product while training holds the cores.
        return np.einsum("dp,...p->d...", self._weights, np.ascontiguousarray(sums.T))

    def scan_weights(self) -> Iterator[np.ndarray]:
        """Each scan's weight in each draw, as [some draws, n] at a time to bound memory."""
        for start in range(0, len(self._weights), _CHUNK):
            yield self._weights[start : start + _CHUNK].take(self._patient, axis=1)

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
        found = proportion(ratio(part, whole), patients=self.effective(weights))
        return Share(found.value, found.low, found.high, count, total)

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of values [n] over the scans of each draw, giving [1 + draws]."""
        return self.totals(values) / self.totals(np.ones(len(values)))


def proportion(draws: np.ndarray, *, patients: float) -> Estimate:
    """Clopper and Pearson's interval, carried over to patients with several scans.

    Percentiles of the draws are too narrow when errors are few, and with none they claim
    certainty. So each bound allows for one more patient, at the far extreme, and is a quantile of
    the beta distribution with the resulting mean and variance. With one scan a patient, that is
    the exact binomial interval.

    Args:
        draws: [1 + draws], a measure from 0 to 1 on the data and then on each draw of the
            patients; NaN where undefined.
        patients: The effective number of patients that the measure rests on.
    """
    if np.isnan(draws[0]):
        return Estimate()
    value = float(np.clip(draws[0], 0, 1))
    variance = min(float(np.nanvar(draws)), value * (1 - value))

    def lower_bound(share: float) -> float:
        if share < 1e-9:
            return 0.0
        # The patients seen keep a Beta(patients, 1) share of the weight; the new one scores 0.
        mean = share * patients / (patients + 1)
        square = (variance + share**2) * patients / (patients + 2)
        size = (mean - square) / (square - mean**2)
        return float(stats.beta.ppf(0.025, size * mean, size * (1 - mean)))

    return Estimate(value, lower_bound(value), 1 - lower_bound(1 - value))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Divide, giving NaN for 0 / 0 without a warning."""
    with np.errstate(invalid="ignore"):
        return np.divide(part, whole)
