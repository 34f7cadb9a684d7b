"""How often the most probable class is right, by class and on average."""

from dataclasses import dataclass

import numpy as np

from octkeras.evaluation.bootstrap import Estimate, PatientBootstrap, proportion, ratio


@dataclass(frozen=True)
class Scores:
    """One class against the rest, or the macro average of several."""

    precision: Estimate
    recall: Estimate
    specificity: Estimate
    f1: Estimate
    auc: Estimate


@dataclass(frozen=True)
class Classification:
    """Scores for each of the model's classes, and their mean over the classes in the data."""

    by_class: tuple[Scores, ...]
    macro: Scores


@dataclass(frozen=True)
class _Drawn:
    """A measure on every draw of the patients, and how many patients it rests on."""

    draws: np.ndarray
    patients: float

    def estimate(self) -> Estimate:
        return proportion(self.draws, patients=self.patients)


def classification(
    probabilities: np.ndarray, truth: np.ndarray, bootstrap: PatientBootstrap
) -> Classification:
    """Precision, recall, specificity, F1 and AUC, with intervals.

    Args:
        probabilities: float [n, classes].
        truth: int [n]. A scan marked -1, for a class unknown to the model, is a negative of
            every class.
    """
    predicted = probabilities.argmax(axis=1)
    classes = [
        _against_rest(column, predicted == index, truth == index, bootstrap)
        for index, column in enumerate(probabilities.T)
    ]
    present = [drawn for index, drawn in enumerate(classes) if index in truth]
    patients = bootstrap.effective(truth >= 0)
    return Classification(
        tuple(Scores(**{name: one.estimate() for name, one in row.items()}) for row in classes),
        Scores(**{name: _macro(name, present, patients) for name in classes[0]}),
    )


def auc(scores: np.ndarray, positive: np.ndarray, bootstrap: PatientBootstrap) -> Estimate:
    """The chance that a positive scan outscores a negative one; a tie counts half.

    Args:
        scores: float [n].
        positive: bool [n].
    """
    return _drawn_auc(scores, positive, bootstrap).estimate()


def _against_rest(
    scores: np.ndarray, called: np.ndarray, actual: np.ndarray, bootstrap: PatientBootstrap
) -> dict[str, _Drawn]:
    def fraction(part: np.ndarray, whole: np.ndarray) -> _Drawn:
        draws = ratio(*bootstrap.totals(np.column_stack([part, whole])).T)
        return _Drawn(draws, bootstrap.effective(whole > 0))

    found = called & actual
    return {
        "precision": fraction(found, called),
        "recall": fraction(found, actual),
        "specificity": fraction(~called & ~actual, ~actual),
        "f1": fraction(2 * found, called.astype(int) + actual),
        "auc": _drawn_auc(scores, actual, bootstrap),
    }


def _drawn_auc(scores: np.ndarray, positive: np.ndarray, bootstrap: PatientBootstrap) -> _Drawn:
    # The order of the scans is the same in every draw, so they are sorted once.
    negatives = np.flatnonzero(~positive)[np.argsort(scores[~positive])]
    below = np.searchsorted(scores[negatives], scores[positive], side="left")
    not_above = np.searchsorted(scores[negatives], scores[positive], side="right")
    draws = []
    for weights in bootstrap.scan_weights():
        passed = np.pad(weights[:, negatives], [(0, 0), (1, 0)]).cumsum(axis=1, dtype=np.float64)
        winners = weights[:, positive]
        wins = (winners * (passed[:, below] + passed[:, not_above])).sum(axis=1) / 2
        draws.append(ratio(wins, winners.sum(axis=1) * passed[:, -1]))
    patients = min(bootstrap.effective(positive), bootstrap.effective(~positive))
    return _Drawn(np.concatenate(draws), patients)


def _macro(name: str, classes: list[dict[str, _Drawn]], patients: float) -> Estimate:
    if not classes:
        return Estimate()
    parts = [measures[name] for measures in classes]
    draws = np.array([part.draws for part in parts])
    if name == "precision":
        draws = np.nan_to_num(draws)  # never calling a class must not raise the average
    drawn = ~np.isnan([measures["recall"].draws for measures in classes])
    mean = ratio(np.where(drawn, draws, 0).sum(axis=0), drawn.sum(axis=0))
    # Classes weigh the same, so the smallest one limits what the average can be worth.
    patients = min(patients, len(parts) * max(1, min(part.patients for part in parts)))
    return proportion(mean, patients=patients)
