"""Verdicts for files, folders and arrays. With an ONNX model, TensorFlow is never imported."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from octkeras.contract import METADATA_KEY, Metadata, OctkerasError
from octkeras.data.prepare import prepare
from octkeras.data.scans import Scan, ScanError, Source, find_sources, is_small, read_scans
from octkeras.data.threads import map_ahead, thread_count
from octkeras.data.volumes import VOLUME_COLUMNS, by_volume
from octkeras.deploy.checksum import CHECKSUM_KEY, verify
from octkeras.deploy.rows import Row, columns, error_row, verdict_row
from octkeras.deploy.sessions import Graph, OnnxGraph, Outputs
from octkeras.runs.model_files import ModelFiles, resolve

if TYPE_CHECKING:
    import pandas as pd

BATCH = 8
_JUDGES = 2  # one batch keeps the cores busy while another is prepared, or put into rows
type Sources = Source | Iterable[Source]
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

    def predict(self, sources: Sources, *, by: By = "scan") -> "pd.DataFrame":  # noqa: UP037
        """A table with a row for each B-scan, or for each volume. Bad files give `error` rows."""
        import pandas as pd  # slow, so late; `inspect.signature` then needs the quotes above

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
        scans = chain.from_iterable(map_ahead(_begin, find_sources(sources), thread_count()))
        for verdicts in map_ahead(self._judge, batched(scans, BATCH, strict=False), _JUDGES):
            yield from verdicts

    def run(self, batches: Iterable[np.ndarray]) -> Outputs:
        """The outputs for batches of prepared scans, joined."""
        results = list(map_ahead(self.graph, batches, _JUDGES))
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    def prepare(self, pixels: np.ndarray) -> np.ndarray:
        """A scan `[height, width]` of any size, as the graph takes it."""
        return prepare(pixels, self.metadata.size, self.metadata.enhancement)

    def _judge(self, batch: Sequence[Scan | tuple[ScanError, int]]) -> list[Verdict]:
        scans = [self.prepare(item.pixels) for item in batch if isinstance(item, Scan)]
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
    """Open a run folder, a `.onnx` or `.keras` file, or a trained model by its name.

    >>> octkeras.load("kermany-compact").predict(["scans/"])  # doctest: +SKIP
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
        graph = OnnxGraph(content := path.read_bytes())  # as it may be replaced while in use
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise OctkerasError(f"{path} cannot be opened as an ONNX model: {error}") from error
    stored = graph.session.get_modelmeta().custom_metadata_map
    verify(content, stored.get(CHECKSUM_KEY), path)
    if (text := stored.get(METADATA_KEY)) is None:
        raise OctkerasError(f"{path} has no octkeras metadata. Make it with: octkeras export.")
    return Predictor(Metadata.from_json(text, path), graph)


def _begin(source: Source) -> Iterator[Scan | tuple[ScanError, int]]:
    """Decode a small file's first B-scan now. The rest wait, so that volumes do not pile up."""
    scans = _read(source)
    return chain([next(scans)], scans) if is_small(source) else scans


def _read(source: Source) -> Iterator[Scan | tuple[ScanError, int]]:
    """Each B-scan, then the error that ended the source, if any, and the frame at which it did."""
    frame = 0
    try:
        for scan in read_scans(source):
            yield scan
            frame += 1
    except ScanError as error:
        yield error, frame
