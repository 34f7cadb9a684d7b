"""Whether there are patients enough for the guarantees, said before any work is done."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from octkeras.contract import OctkerasError
from octkeras.runs.settings import Rules

CONFIDENCE = 0.95
"""Of a certified risk."""
ROUNDING = 1e-9  # 0.9 * 100 is a hair above 90


def patients_for_coverage(coverage: float) -> int:
    """The fewest calibration patients with whom a prediction set can leave a class out."""
    return math.ceil(coverage / (1 - coverage) * (1 - ROUNDING))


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
) -> None:
    """Refuse rules that these calibration scans, given by class name and patient, cannot meet."""
    if unknown := [name for name in rules.always_refer if name not in classes]:
        raise OctkerasError(
            f"always_refer names {', '.join(unknown)}, but the classes are {', '.join(classes)}."
        )
    labels, patients = np.asarray(labels), np.asarray(patients)
    needed, percent = patients_for_coverage(rules.coverage), f"{rules.coverage * 100:g}%"
    if rules.class_conditional:
        counts = {name: len(set(patients[labels == name])) for name in classes}
        short = [f"{name} has {n} ({needed - n} short)" for name, n in counts.items() if n < needed]
        fewest, found = min(counts.values()), f"of each class; in {source}, {', '.join(short)}"
    else:
        fewest = len(set(patients))
        found = f"; {source} has {fewest}"
    if fewest < needed:
        reachable = math.floor(100 * fewest / (fewest + 1)) / 100
        way_out = f", or pass `coverage={reachable}`" if reachable else ""
        raise OctkerasError(
            f"{percent} coverage needs at least {needed} calibration patients"
            f"{' ' * rules.class_conditional}{found}. Add patients{way_out}."
        )
