"""Whether there are patients enough for the guarantees, said before any work is done."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from octkeras.contract import SWEEP, OctkerasError
from octkeras.runs.settings import Rules

CONFIDENCE = 0.95
"""Of a certified risk."""
ROUNDING = 1e-9  # 0.9 * 100 is a hair above 90
COVERAGES = (0.8, *SWEEP)
"""What a coverage is chosen from, where none is given."""
STEADY_MISSES = 5
"""How many calibration patients a steady threshold may leave uncovered, the new one included."""


def patients_for_coverage(coverage: float) -> int:
    """The fewest calibration patients with whom a prediction set can leave a class out."""
    return math.ceil(coverage / (1 - coverage) * (1 - ROUNDING))


def steady_coverage(patients: int) -> float:
    """The highest coverage whose threshold does not hang on the few hardest of so many patients.

    >>> [steady_coverage(patients) for patients in (48, 49, 135, 498, 499)]
    [0.8, 0.9, 0.95, 0.97, 0.99]
    """
    steady = (c for c in COVERAGES if (patients + 1) * (1 - c) >= STEADY_MISSES - ROUNDING)
    return max(steady, default=COVERAGES[0])


def patients_for_risk(max_risk: float, errors: int = 0) -> int:
    """The fewest trusted patients who certify `max_risk` if `errors` of them are wrong.

    >>> patients_for_risk(0.01)
    299
    """
    return int(stats.nbinom.ppf(CONFIDENCE, errors + 1, max_risk)) + errors + 1


def check_rules(
    rules: Rules,
    classes: Sequence[str],
    labels: ArrayLike,
    patients: ArrayLike,
    *,
    source: object = "the calibration set",
) -> float:
    """Refuse rules that these calibration scans, given by class name and patient, cannot meet.

    Returns:
        The rules' coverage or, if they give none, one chosen from the number of patients alone.
    """
    if unknown := [name for name in rules.always_refer if name not in classes]:
        raise OctkerasError(
            f"always_refer names {', '.join(unknown)}, but the classes are {', '.join(classes)}."
        )
    labels, patients = np.asarray(labels), np.asarray(patients)
    if rules.class_conditional:
        counts = {name: len(set(patients[labels == name])) for name in classes}
    else:
        counts = {"": len(set(patients))}
    fewest = min(counts.values())
    coverage = rules.coverage or steady_coverage(fewest)
    if fewest >= (needed := patients_for_coverage(coverage)):
        return coverage
    found = f"; {source} has {fewest}"
    if rules.class_conditional:
        short = [f"{name} has {n} ({needed - n} short)" for name, n in counts.items() if n < needed]
        found = f" of each class; in {source}, {', '.join(short)}"
    reachable = math.floor(100 * fewest / (fewest + 1)) / 100
    way_out = f", or pass `coverage={reachable}`" if reachable else ""
    raise OctkerasError(
        f"{coverage * 100:g}% coverage needs at least {needed} calibration patients{found}. "
        f"Add patients{way_out}."
    )
