"""Verdicts for files, folders and arrays. With an ONNX model, TensorFlow is never imported."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from octkeras.contract import METADATA_KEY, Metadata, OctkerasError
from octkeras.data.prepare import prepare
from octkeras.data.scans import Scan, ScanError, Source, find_sources, read_scans
from octkeras.data.volumes import VOLUME_COLUMNS, by_volume
from octkeras.deploy.rows import Row, columns, error_row, verdict_row
from octkeras.deploy.sessions import Graph, Outputs, as_graph, open_session
from octkeras.runs.resolving import ModelFiles, resolve

if TYPE_CHECKING:
    import pandas as pd

BATCH = 8
Sources = Source | Iterable[Source]
By = Literal["scan", "volume"]


@dataclass(frozen=True, eq=False)
class Verdict:
    """One B-scan's row. Unless it is an error row, also the scan and the graph's outputs for it."""

    row: Row
    scan: Scan | None = None
    outputs: dict[str, Any] | None = None


@dataclass(frozen=True)
class Predictor:
    """A calibrated model, as `octkeras.load` gives it. Threads may share one.

    Attributes:
        graph: From prepared uint8 scans `[batch, height, width, 1]` to the named outputs.
    """

    metadata: Metadata
    graph: Graph

    def predict(self, sources: Sources, *, by: By = "scan") -> "pd.DataFrame":
        """A table with a row for each B-scan, or for each volume. Bad files give `error` rows."""
        import pandas as pd

        return pd.DataFrame(self.rows(sources, by=by), columns=self.columns(by))

    def rows(self, sources: Sources, *, by: By = "scan") -> Iterator[Row]:
        """The same rows one at a time, in constant memory."""
        rows = (verdict.row for verdict in self.verdicts(sources))
        return by_volume(rows, self.metadata.classes) if by == "volume" else rows

    def columns(self, by: By = "scan") -> list[str]:
        if by not in ("scan", "volume"):
            raise OctkerasError(f"by must be 'scan' or 'volume', not {by!r}.")
        return list(VOLUME_COLUMNS) if by == "volume" else columns(self.metadata.classes)

    def verdicts(self, sources: Sources) -> Iterator[Verdict]:
        """Each row with its scan and every output, the heatmap among them."""
        scans = _read(sources)
        pending: deque[Future[list[Verdict]]] = deque()
        with ThreadPoolExecutor(1, "octkeras-judge") as pool:  # while this thread decodes
            while batch := list(islice(scans, BATCH)):
                pending.append(pool.submit(self._judge, batch))
                if len(pending) > 1:
                    yield from pending.popleft().result()
            for future in pending:
                yield from future.result()

    def run(self, batches: Iterable[np.ndarray]) -> Outputs:
        """The outputs for batches of prepared scans, joined."""
        results = [self.graph(batch) for batch in batches]
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    def prepare(self, scan: Scan) -> np.ndarray:
        return prepare(scan.pixels, self.metadata.size, self.metadata.enhancement)

    def _judge(self, batch: list[Scan | tuple[ScanError, int]]) -> list[Verdict]:
        scans = [self.prepare(item) for item in batch if isinstance(item, Scan)]
        outputs = self.graph(np.stack(scans)) if scans else {}
        each = (dict(zip(outputs, xs, strict=True)) for xs in zip(*outputs.values(), strict=True))
        verdicts = []
        for item in batch:
            if isinstance(item, Scan):
                own = next(each)
                row = verdict_row(item.path, item.frame, own, self.metadata)
                verdicts.append(Verdict(row, item, own))
            else:
                verdicts.append(Verdict(error_row(item[0], self.metadata.classes, item[1])))
        return verdicts


def load(model: str | os.PathLike[str]) -> Predictor:
    """Open a run folder, or a `.onnx` or `.keras` file.

    >>> octkeras.load("runs/a").predict(["scans/"])  # doctest: +SKIP
    """
    return open_files(resolve(model))


def open_files(files: ModelFiles) -> Predictor:
    if files.onnx:
        return _open_onnx(files.onnx)
    from octkeras.models.inference import compiled
    from octkeras.reliability.verdict import load_verdict, parts

    verdict = load_verdict(files.require_keras("Prediction"))
    return Predictor(parts(verdict)[1].metadata, compiled(verdict))


def _open_onnx(path: Path) -> Predictor:
    try:
        session = open_session(path)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise OctkerasError(f"{path} cannot be opened as an ONNX model: {error}") from error
    text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    if text is None:
        raise OctkerasError(f"{path} has no octkeras metadata. Make it with: octkeras export.")
    return Predictor(Metadata.from_json(text, path), as_graph(session))


def _read(sources: Sources) -> Iterator[Scan | tuple[ScanError, int]]:
    """Each B-scan, or the error that ended a source and the frame at which it did."""
    for source in find_sources(sources):
        frame = 0
        try:
            for scan in read_scans(source):
                yield scan
                frame += 1
        except ScanError as error:
            yield error, frame
