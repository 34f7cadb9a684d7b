"""Whether a stated probability comes true as often as it says."""

from dataclasses import dataclass

import numpy as np
from scipy import special

BINS = 15


@dataclass(frozen=True)
class Bin:
    """A point of a reliability diagram: the mean probability stated, and the share come true."""

    stated: float
    observed: float
    scans: int


@dataclass(frozen=True)
class Reliability:
    """Calibration errors, and the diagram's non-empty bins. Lower is better for all four.

    Attributes:
        ece, mce: The mean (weighted by scans) and the largest gap between stated and observed.
        brier: The mean squared error of the probabilities.
        nll: The mean negative log of the probability given to what was true.
    """

    ece: float
    mce: float
    brier: float
    nll: float
    bins: tuple[Bin, ...]


def reliability(
    logits: np.ndarray, truth: np.ndarray, *, temperature: float = 1.0, bins: int = BINS
) -> Reliability:
    """Calibration of the most probable class. The Brier score sums over classes, from 0 to 2.

    Args:
        logits: float [n, classes], before temperature.
        truth: int [n], each a class of the model.
    """
    logs = _log_probabilities(logits, temperature)
    actual = np.eye(logs.shape[1], dtype=bool)[truth]
    brier = np.square(np.exp(logs) - actual).sum(axis=1).mean()
    stated, came_true = np.exp(logs.max(axis=1)), logs.argmax(axis=1) == truth
    return _binned(stated, came_true, bins, brier=brier, nll=-logs[actual].mean())


def class_reliability(
    logits: np.ndarray, truth: np.ndarray, index: int, *, temperature: float = 1.0, bins: int = BINS
) -> Reliability:
    """Calibration of one class's probability against the rest, over all scans.

    Taking only the scans of that class would make even a perfectly calibrated model look wrong.
    """
    logs = _log_probabilities(logits, temperature)
    rest = special.logsumexp(np.delete(logs, index, axis=1), axis=1)
    stated, actual = np.exp(logs[:, index]), truth == index
    nll = -np.where(actual, logs[:, index], rest).mean()
    return _binned(stated, actual, bins, brier=np.square(stated - actual).mean(), nll=nll)


def _log_probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    # From logits, since a float32 probability rounds to 0 and its log would be infinite.
    return special.log_softmax(np.asarray(logits, np.float64) / temperature, axis=1)


def _binned(
    stated: np.ndarray, came_true: np.ndarray, bins: int, *, brier: float, nll: float
) -> Reliability:
    place = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], stated)
    points = tuple(
        Bin(float(stated[inside].mean()), float(came_true[inside].mean()), int(inside.sum()))
        for inside in (place == index for index in np.unique(place))
    )
    gaps = [abs(point.stated - point.observed) for point in points]
    ece = np.average(gaps, weights=[point.scans for point in points])
    return Reliability(float(ece), max(gaps), float(brier), float(nll), points)
