"""How a signal, such as entropy or localisation, relates to errors and to other signals."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Distribution:
    """A signal on some scans. The percentiles are the 5th, 25th, 50th, 75th and 95th."""

    scans: int
    mean: float
    percentiles: tuple[float, ...]


@dataclass(frozen=True)
class Contrast:
    """A signal on right and wrong answers, with a two-sided Mann-Whitney test between them.

    Attributes:
        auc: The chance that a wrong answer has the higher value; 0.5 tells nothing.
        u, p_value: The test. It takes scans to be independent, so p is too small if patients
            have several. NaN without both right and wrong answers.
    """

    all: Distribution
    correct: Distribution
    wrong: Distribution
    auc: float
    u: float
    p_value: float


@dataclass(frozen=True)
class Correlation:
    """Pearson's r and its two-sided p, which are NaN for a constant or under three scans."""

    r: float
    p_value: float
    scans: int


def distribution(values: np.ndarray) -> Distribution:
    """Summarise float [n], leaving out NaN."""
    values = values[np.isfinite(values)].astype(np.float64)
    if not len(values):
        return Distribution(0, np.nan, ())
    percentiles = np.percentile(values, [5, 25, 50, 75, 95])
    return Distribution(len(values), float(values.mean()), tuple(percentiles.tolist()))


def by_correctness(values: np.ndarray, correct: np.ndarray) -> Contrast:
    """Compare a signal (float [n]) between right and wrong answers (bool [n]), leaving out NaN."""
    defined = np.isfinite(values)
    right, wrong = (values[defined & side].astype(np.float64) for side in (correct, ~correct))
    auc = u = p_value = np.nan
    if len(right) and len(wrong):
        u, p_value = map(float, stats.mannwhitneyu(wrong, right))
        auc = u / (len(right) * len(wrong))
    return Contrast(distribution(values), distribution(right), distribution(wrong), auc, u, p_value)


def correlation(first: np.ndarray, second: np.ndarray) -> Correlation:
    """Correlate two signals (float [n]) over the scans where both are defined."""
    pairs = np.array([first, second], np.float64)
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    scans = pairs.shape[1]
    if scans < 3 or np.ptp(pairs, axis=1).min() < 1e-12:
        return Correlation(np.nan, np.nan, scans)
    r, p_value = stats.pearsonr(*pairs)
    return Correlation(float(r), float(p_value), scans)
