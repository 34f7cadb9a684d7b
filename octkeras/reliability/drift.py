"""Whether scans are like those that calibrated a model, whatever their mix of diseases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from octkeras.data.appearance import MEASURES, appearance
from octkeras.data.examples import Examples

TRAITS = (*MEASURES, "distance from the training scans")
MIN_SCORE = 3.3
"""In standard errors: two-sided 0.5%, shared between the traits."""
MIN_SHIFT = 0.5
"""In deviations between patients. With thousands of scans, any trifle would be significant."""
_FEW = 5  # patients, below which a class has no mean of its own

type Reference = Mapping[str, Any]
"""One source's means of `TRAITS` for each class that the model gave, and their deviation."""


@dataclass(frozen=True)
class Shift:
    """How one trait differs from a source's. `ratio` is of the trait, the others of its log."""

    trait: str
    ratio: float
    deviations: float
    score: float

    @property
    def is_drift(self) -> bool:
        return abs(self.score) > MIN_SCORE and abs(self.deviations) > MIN_SHIFT


def traits_of(scan: np.ndarray, ood_score: float) -> np.ndarray:
    return np.append(appearance(scan), np.log(np.nan_to_num(ood_score, nan=1e9).clip(1e-6, 1e9)))


def references(scans: Examples, scores: Mapping[str, np.ndarray]) -> dict[str, Reference]:
    """What a model stores of each source: averages alone, from which no scan can be told."""
    traits = np.array(
        [
            traits_of(scans.pixels[row], it)
            for row, it in zip(scans.rows, scores["ood_score"], strict=True)
        ]
    )
    labels = np.array(scans.classes)[scores["logits"].argmax(axis=1)]
    found: dict[str, Reference] = {}
    for source in np.unique(scans.sources).tolist():
        own = scans.sources == source
        groups = _by_class(traits[own], labels[own], scans.patients[own])
        everyone = np.concatenate(list(groups.values()))
        usable = {name: x for name, x in groups.items() if len(x) >= _FEW}
        within = np.concatenate([x - x.mean(axis=0) for x in usable.values()] or [everyone])
        found[source] = {
            "means": {
                name: _rounded(x.mean(axis=0)) for name, x in (usable | {"": everyone}).items()
            },
            "deviations": {
                name: _rounded(x.std(axis=0)) for name, x in (usable | {"": within}).items()
            },
            "patients": {name: len(x) for name, x in groups.items()},
            "decisions": _rounded(np.bincount(scores["decision"][own], minlength=3) / own.sum()),
        }
    return found


def shifts(
    reference: Reference, traits: np.ndarray, labels: np.ndarray, patients: np.ndarray
) -> list[Shift]:
    """Compare class with class, by patient, and weigh the classes as these scans have them."""
    groups = _by_class(traits, labels, patients)
    total, usual = sum(map(len, groups.values())), np.maximum(reference["deviations"][""], 0.02)
    gap, variance = np.zeros(len(TRAITS)), np.zeros(len(TRAITS))
    for name, own in groups.items():
        known = name in reference["means"]
        spread = np.maximum(usual, reference["deviations"][name if known else ""])
        gap += len(own) / total * (own.mean(axis=0) - reference["means"][name if known else ""])
        # A class that the source lacks may differ from its others as one patient does from another.
        count = reference["patients"][name] if known else 2
        variance += (len(own) / total * spread) ** 2 * (1 / len(own) + 1 / count)
    columns = (
        TRAITS,
        np.exp(gap).tolist(),
        (gap / usual).tolist(),
        (gap / np.sqrt(variance)).tolist(),
    )
    return [Shift(*values) for values in zip(*columns, strict=True)]


def _by_class(
    traits: np.ndarray, labels: np.ndarray, patients: np.ndarray
) -> dict[str, np.ndarray]:
    """For each class, each of its patients' mean traits."""
    found = {}
    for name in np.unique(labels).tolist():
        _, which, counts = np.unique(
            patients[labels == name], return_inverse=True, return_counts=True
        )
        np.add.at(sums := np.zeros((len(counts), traits.shape[1])), which, traits[labels == name])
        found[name] = sums / counts[:, None]
    return found


def _rounded(values: Sequence[float] | np.ndarray) -> tuple[float, ...]:
    return tuple(np.round(values, 4).tolist())
