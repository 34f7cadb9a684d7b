"""Decoded scans with their labels and patients, as fitting and calibration take them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from octkeras.contract import OctkerasError
from octkeras.data.entries import label_classes


@dataclass(frozen=True)
class Examples:
    """Some of a data set's scans. Subsets share the pixels, and never copy them.

    Attributes:
        pixels: uint8 `[scans, height, width, 1]`, for the whole data set.
        rows: Which of those scans these are.
        allowed: bool `[rows, classes]`: each label's class, or the several of a partial label.
        patients, sources: For each of `rows`, an id and the name of its source.
    """

    pixels: np.ndarray
    rows: np.ndarray
    allowed: np.ndarray
    patients: np.ndarray
    sources: np.ndarray
    classes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        pixels: np.ndarray,
        *,
        labels: ArrayLike,
        patients: ArrayLike,
        classes: Sequence[str],
        rows: ArrayLike | None = None,
        sources: ArrayLike | None = None,
    ) -> Examples:
        """`labels` are class names, such as "CNV" or "CNV|DRUSEN", or indices into `classes`.

        `classes` is in the order of the model's logits.
        """
        if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[-1] != 1:
            raise OctkerasError(
                f"Scans must be uint8 [scans, height, width, 1], not {pixels.dtype} {pixels.shape}."
            )
        rows = np.arange(len(pixels)) if rows is None else np.asarray(rows)
        names, patients = np.asarray(labels).tolist(), np.asarray(patients)
        if not len(rows) == len(names) == len(patients):
            raise OctkerasError(
                f"There are {len(rows)} scans, {len(names)} labels and {len(patients)} patient ids."
            )
        names = [
            classes[n] if isinstance(n, int) and 0 <= n < len(classes) else str(n) for n in names
        ]
        if unknown := {it for name in set(names) for it in label_classes(name)} - set(classes):
            raise OctkerasError(f"The labels {sorted(unknown)} are not among {list(classes)}.")
        sources = np.full(len(rows), "") if sources is None else np.asarray(sources)
        return cls(pixels, rows, allowed_classes(names, classes), patients, sources, tuple(classes))

    @classmethod
    def of_table(cls, pixels: np.ndarray, table: Any, classes: Sequence[str]) -> Examples:
        """Some rows of a loaded table, whose index is into `pixels`."""
        columns = {"labels": "label", "patients": "patient", "sources": "source"}
        given = {name: table.get(column) for name, column in columns.items()}
        return cls.of(pixels, classes=classes, rows=table.index, **given)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> np.ndarray:
        """For each of `rows`, an index into `classes`, or -1 where the label is partial."""
        return np.where(self.allowed.sum(axis=1) == 1, self.allowed.argmax(axis=1), -1)

    def take(self, which: np.ndarray) -> Examples:
        own = ("rows", "allowed", "patients", "sources")
        return replace(self, **{name: getattr(self, name)[which] for name in own})

    def sample(self, most: int, seed: int = 0) -> Examples:
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:most]))

    def one_per_patient(self, seed: int = 0) -> Examples:
        order = np.random.default_rng(seed).permutation(len(self))
        return self.take(order[np.unique(self.patients[order], return_index=True)[1]])

    def with_minority_doubled(self) -> Examples:
        """The rarest class twice, unless that would make it the commonest."""
        counts = self.counts()
        extra = (self.labels == counts.argmin()) & (2 * counts.min() <= counts.max())
        return self.take(np.concatenate([np.arange(len(self)), np.flatnonzero(extra)]))

    def oversampled(self, power: float) -> Examples:
        """Each scan as many times as its class is rarer than the commonest, to this power."""
        counts = self.counts()
        repeats = (counts.max() / (self.allowed * counts).max(axis=1)) ** power
        return self.take(np.arange(len(self)).repeat(np.rint(repeats).astype(int)))

    def counts(self) -> np.ndarray:
        """The scans of each class. One with a partial label is shared between its classes."""
        return (self.allowed / self.allowed.sum(axis=1, keepdims=True)).sum(axis=0)

    def batches(self, size: int = 8) -> Iterator[np.ndarray]:
        for start in range(0, len(self), size):
            yield self.pixels[self.rows[start : start + size]]


def allowed_classes(labels: ArrayLike, classes: Sequence[str]) -> np.ndarray:
    """bool `[labels, classes]`: the classes that each label allows. An unknown one allows none."""
    names, which = np.unique(np.asarray(labels, str), return_inverse=True)
    rows = [np.isin(list(classes), label_classes(name)) for name in names]
    return np.array(rows, bool).reshape(-1, len(classes))[which]


def as_allowed(labels: ArrayLike, classes: int) -> np.ndarray:
    """Class indices `[n]` as bool `[n, classes]`, or such rows as they are."""
    labels = np.asarray(labels)
    return np.eye(classes, dtype=bool)[labels] if labels.ndim == 1 else labels.astype(bool)


def is_right(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Whether each scan's best class is one that its label allows."""
    return allowed[np.arange(len(allowed)), scores.argmax(axis=1)]


def likeliest(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Each scan's class: of a partial label's, the one that the model prefers."""
    return np.where(allowed, scores, -np.inf).argmax(axis=1)
