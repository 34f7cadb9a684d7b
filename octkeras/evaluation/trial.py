"""Try a model on labelled scans, as they are or changed, without writing a report."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np

from octkeras.contract import Decision
from octkeras.data.decoding import map_scans
from octkeras.data.examples import allowed_classes, is_right
from octkeras.data.listing import list_dataset, match_classes
from octkeras.data.scans import ScanError
from octkeras.deploy.predictor import BATCH, Predictor
from octkeras.evaluation.bootstrap import PatientBootstrap
from octkeras.evaluation.formatting import UNDEFINED, percent

type Change = Callable[[np.ndarray], np.ndarray]
"""From one uint8 scan `[height, width]`, at its own size, to another."""


@dataclass(frozen=True, eq=False)
class Trial:
    """What became of each scan. All arrays but `labels` and `patients` are bool.

    Attributes:
        right: Whether the most probable class is the label, even if the scan is rejected.
        covered: Whether the prediction set holds the label.
    """

    labels: np.ndarray
    patients: np.ndarray
    right: np.ndarray
    covered: np.ndarray
    trusted: np.ndarray
    rejected: np.ndarray

    @cached_property
    def _bootstrap(self) -> PatientBootstrap:
        return PatientBootstrap(self.patients)

    def share(self, hits: np.ndarray, among: np.ndarray | None = None) -> str:
        """As "471 of 489, 96.3% (94.1 to 97.9)", with a 95% interval over patients."""
        found = self._bootstrap.share(hits, among)
        if not found.total:
            return UNDEFINED
        interval = f"{100 * found.low:.1f} to {100 * found.high:.1f}"
        return f"{found.count} of {found.total}, {percent(found.value)} ({interval})"


def trial(
    predictor: Predictor, data: str | os.PathLike[str], change: Change = lambda scan: scan
) -> Trial:
    """Judge every scan of `data` after `change`. Unlike `evaluate`, it leaves none out."""
    table = list_dataset(data)

    def scans() -> Iterator[np.ndarray]:
        for scan in map_scans(table, lambda scan: predictor.prepare(change(scan.pixels))):
            if isinstance(scan, ScanError):
                raise scan
            yield scan

    outputs = predictor.run(map(np.stack, batched(scans(), BATCH, strict=False)))
    labels = match_classes(table["label"], predictor.metadata.classes).to_numpy(str)
    truth = allowed_classes(labels, predictor.metadata.classes)
    return Trial(
        labels=labels,
        patients=table["patient"].mask(table["patient"] == "", table["path"]).to_numpy(str),
        right=is_right(outputs["probabilities"], truth),
        covered=(truth & outputs["prediction_set"]).any(axis=1),
        trusted=outputs["decision"] == Decision.TRUST,
        rejected=outputs["decision"] == Decision.REJECT,
    )
