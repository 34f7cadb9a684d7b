"""Whether there are patients enough for the guarantees, said before any work is done."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from octkeras.contract import OctkerasError
from octkeras.reliability.quantiles import patients_for_coverage
from octkeras.runs.settings import Rules


def check_rules(
    rules: Rules,
    classes: Sequence[str],
    labels: ArrayLike,
    patients: ArrayLike,
    *,
    source: object = "the calibration set",
    option: str = "coverage={}",
) -> None:
    """Refuse rules that these calibration scans, given by class name and patient, cannot meet.

    Args:
        option: How the caller's user would ask for another coverage.
    """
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
        way_out = f", or pass {option.format(reachable)}" if reachable else ""
        raise OctkerasError(
            f"{percent} coverage needs at least {needed} calibration patients"
            f"{' ' * rules.class_conditional}{found}. Add patients{way_out}."
        )
