"""Verdicts for files, folders and arrays. With an ONNX model, TensorFlow is never imported."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from octkeras.contract import METADATA_KEY, Metadata, OctkerasError
from octkeras.data.exports import Found, Sources, read_all
from octkeras.data.prepare import prepare
from octkeras.data.scans import Scan
from octkeras.data.threads import map_ahead
from octkeras.data.volumes import VOLUME_COLUMNS, by_volume
from octkeras.deploy.checksum import CHECKSUM_KEY, verify
from octkeras.deploy.eyes import EYE_COLUMNS, by_eye
from octkeras.deploy.rows import IDENTITY, Row, columns, distrust_marked, error_row, verdict_row
from octkeras.deploy.sessions import Graph, OnnxGraph, Outputs
from octkeras.runs.model_files import ModelFiles, resolve

if TYPE_CHECKING:
    import pandas as pd

BATCH = 8
_JUDGES = 2  # one batch keeps the cores busy while another is prepared, or put into rows
By = Literal["scan", "eye", "volume"]


@dataclass(frozen=True, eq=False)
class Verdict:
    """One B-scan's row. Unless it is an error row, also the scan and the graph's outputs for it."""

    row: Row
    found: Found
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
        """A table with a row for each B-scan, eye or file. Bad files give `error` rows.

        Its `attrs["passed_over"]` lists the files that hold no B-scan.
        """
        import pandas as pd  # slow, so late; `inspect.signature` then needs the quotes above

        passed_over: list[str] = []
        table = pd.DataFrame(
            self.rows(sources, by=by, passed_over=passed_over), columns=self.columns(by)
        )
        table.attrs["passed_over"] = passed_over
        return table

    def rows(
        self, sources: Sources, *, by: By = "scan", passed_over: list[str] | None = None
    ) -> Iterator[Row]:
        """The same rows one at a time, in memory that does not grow with the scans."""
        return self.summed(self.verdicts(sources, passed_over, sort=by == "eye"), by)

    def summed(self, verdicts: Iterable[Verdict], by: By) -> Iterator[Row]:
        if by == "eye":
            eyes = by_eye((it.row | {"case": it.found.case} for it in verdicts), self.metadata)
            return ({name: row[name] for name in EYE_COLUMNS} for row in eyes)
        rows = (verdict.row for verdict in verdicts)
        return by_volume(rows, self.metadata.classes) if by == "volume" else rows

    def columns(self, by: By = "scan") -> list[str]:
        known = {
            "scan": columns(self.metadata.classes),
            "eye": EYE_COLUMNS,
            "volume": VOLUME_COLUMNS,
        }
        if by not in known:
            raise OctkerasError(f"by must be 'scan', 'eye' or 'volume', not {by!r}.")
        return list(known[by])

    def verdicts(
        self, sources: Sources, passed_over: list[str] | None = None, *, sort: bool = False
    ) -> Iterator[Verdict]:
        """Each row with its scan and every output, the heatmap among them."""
        found = batched(read_all(sources, passed_over, sort=sort), BATCH, strict=False)
        for verdicts in map_ahead(self._judge, found, _JUDGES):
            yield from verdicts

    def run(self, batches: Iterable[np.ndarray]) -> Outputs:
        """The outputs for batches of prepared scans, joined."""
        results = list(map_ahead(self.graph, batches, _JUDGES))
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    def prepare(self, pixels: np.ndarray) -> np.ndarray:
        """A scan `[height, width]` of any size, as the graph takes it."""
        return prepare(pixels, self.metadata.size, self.metadata.enhancement)

    def _judge(self, batch: Sequence[Found]) -> list[Verdict]:
        scans, outputs = [it.scan for it in batch if isinstance(it.scan, Scan)], {}
        if scans:
            outputs = self.graph(np.stack([self.prepare(scan.pixels) for scan in scans]))
            outputs = distrust_marked(outputs, np.array([scan.marked for scan in scans]))
        each = (dict(zip(outputs, xs, strict=True)) for xs in zip(*outputs.values(), strict=True))
        verdicts = []
        for found in batch:
            place = {name: getattr(found.tags, name) or None for name in IDENTITY} | {
                "slice": found.slice
            }
            if isinstance(scan := found.scan, Scan):
                row = verdict_row(scan.path, scan.frame, own := next(each), self.metadata)
                verdicts.append(
                    Verdict(row | place | {"note": scan.note or None}, found, scan, own)
                )
            else:
                verdicts.append(
                    Verdict(error_row(scan, self.metadata.classes, found.frame) | place, found)
                )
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
