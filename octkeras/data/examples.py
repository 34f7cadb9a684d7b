"""Decoded scans with their labels and patients, as fitting and calibration take them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from octkeras.contract import OctkerasError


@dataclass(frozen=True)
class Examples:
    """Some of a data set's scans. Subsets share the pixels, and never copy them.

    Attributes:
        pixels: uint8 `[scans, height, width, 1]`, for the whole data set.
        rows: Which of those scans these are.
        labels: For each of `rows`, an index into `classes`.
        patients: For each of `rows`, an id.
    """

    pixels: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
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
    ) -> Examples:
        """Examples from class names. `classes` is in the order of the model's logits."""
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
        if unknown := set(names) - set(classes):
            raise OctkerasError(f"The labels {sorted(unknown)} are not among {list(classes)}.")
        indices = np.array([classes.index(name) for name in names], int)
        return cls(pixels, rows, indices, patients, tuple(classes))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: np.ndarray) -> Examples:
        return replace(
            self, rows=self.rows[which], labels=self.labels[which], patients=self.patients[which]
        )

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

    def counts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.classes))

    def batches(self, size: int = 8) -> Iterator[np.ndarray]:
        for start in range(0, len(self), size):
            yield self.pixels[self.rows[start : start + size]]
