"""Learn-then-Test (Angelopoulos et al., 2021): certify the error among trusted scans."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from octkeras.contract import OctkerasError
from octkeras.splits.sample_size import CONFIDENCE, patients_for_risk


class Outcomes(NamedTuple):
    """Scans by their entropy, whether the other rules trust them, and whether they are wrong."""

    entropy: np.ndarray
    eligible: np.ndarray
    wrong: np.ndarray

    def tally(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each threshold, the scans trusted and the errors among them."""
        trusted = self.eligible & (self.entropy <= thresholds[:, None])
        return trusted.sum(axis=1), (trusted & self.wrong).sum(axis=1)


def certify(guide: Outcomes, test: Outcomes, max_risk: float) -> float:
    """The loosest entropy threshold at which the error among trusted scans is certified.

    Thresholds are tried from strict to loose until one fails, which needs no correction for
    their number. `guide` alone chooses them and where to start.

    Args:
        guide: Scans of the patients who set the other thresholds.
        test: One scan each from other patients.
    """
    pool = guide.entropy[guide.eligible] if guide.eligible.any() else guide.entropy
    thresholds = np.append(np.quantile(pool, np.arange(0.05, 1, 0.05)), math.inf).astype("float32")
    trusted, errors = guide.tally(thresholds)
    expected = np.array([trusted, errors]) * len(test.entropy) / len(guide.entropy)
    # Errors grow with entropy, and a small guide may show none. Leaning to the strict side costs
    # little, as the sequence goes on to the looser thresholds, so long as enough scans are trusted.
    feared = expected[1] + expected[0] * max_risk / 2 * np.linspace(0, 1, len(thresholds)) ** 2
    enough = expected[0] >= min(1.2 * patients_for_risk(max_risk), expected[0, -1])
    start = np.argmin(np.where(enough, _p_value(feared, expected[0], max_risk), np.inf))

    trusted, errors = test.tally(thresholds[start:])
    passed = int(np.cumprod(_p_value(errors, trusted, max_risk) <= 1 - CONFIDENCE).sum())
    if not passed:
        raise OctkerasError(_shortfall(max_risk, len(test.entropy), trusted[0], errors[0]))
    return float(thresholds[start + passed - 1])


def _p_value(errors: np.ndarray, trusted: np.ndarray, max_risk: float) -> np.ndarray:
    """The binomial chance of so few errors at `max_risk`, in a form that takes fractions."""
    return stats.beta.sf(max_risk, errors + 1, np.maximum(trusted - errors, 1e-9))


def _shortfall(max_risk: float, patients: int, trusted: int, errors: int) -> str:
    needed = patients_for_risk(max_risk, errors)
    way_out = "Lower the coverage, so that scans are trusted at all."
    if trusted:
        way_out = (
            f"Set aside about {math.ceil(needed * patients / trusted)} by adding patients, or "
            "allow a higher risk."
        )
    return (
        f"An error of at most {max_risk * 100:g}% among trusted scans cannot be certified. Of the "
        f"{patients} patients set aside to test it, {trusted} were trusted and {errors} of those "
        f"wrong; that many errors need {needed} trusted patients. {way_out}"
    )
