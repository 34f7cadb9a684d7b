"""Calibrate a verdict on the ONNX trunk that it is deployed with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np
import onnx
from scipy import stats

from octkeras.contract import OctkerasError, Precision
from octkeras.data.examples import Examples
from octkeras.deploy.conversion import convert_trunk, trunk_of
from octkeras.deploy.export import run_trunk, write_onnx
from octkeras.deploy.precision import with_precision
from octkeras.deploy.sessions import Graph
from octkeras.models.inference import without_tf32
from octkeras.reliability.calibration import Boost, adapt_tail, measurer
from octkeras.reliability.half_weights import save_verdict
from octkeras.reliability.tail import Tail
from octkeras.reliability.thresholds import Prospects
from octkeras.reliability.verdict import assemble, parts
from octkeras.runs.folder import KERAS, ONNX
from octkeras.runs.settings import Rules

AGREEMENT_SCANS = 256
MIN_AGREEMENT = 0.9


@dataclass(frozen=True, eq=False)
class Deployed:
    """A verdict with its ONNX trunk. `train`, `calibrate` and `export` all go through this.

    Attributes:
        graph: The ONNX trunk whose features the tail was fitted on, if there is one.
        agreement: The share of validation scans that a newly reduced trunk labels as before.
    """

    trunk: keras.Model
    tail: Tail
    graph: onnx.ModelProto | None = None
    check_on: Examples | None = None
    prospects: Prospects | None = None
    agreement: float | None = None

    @classmethod
    def of(cls, verdict: keras.Model, onnx_file: Path | None = None) -> Deployed:
        trunk, tail = parts(verdict)
        if onnx_file:
            return cls(trunk, tail, trunk_of(onnx_file, trunk))
        return cls(trunk, tail, convert_trunk(trunk) if tail.metadata.precision == "fp32" else None)

    def calibrated(
        self,
        roles: Mapping[str, Examples],
        rules: Rules,
        precision: Precision,
        *,
        teach: bool = True,
        boost: Boost | None = None,
    ) -> Deployed:
        """Adapt the tail to the features of a trunk in `precision`, as `adapt_tail` does."""
        tail, graph, twin, agreement = self.tail, self.graph, None, None
        if graph is None or precision != tail.metadata.precision:
            exact = convert_trunk(self.trunk)
            graph = with_precision(exact, precision, roles.get("train") or roles["validation"])
            run, sample = run_trunk(graph), roles["validation"].sample(AGREEMENT_SCANS)
            twin = None if precision == "fp32" else run_trunk(exact)
            agreement = _agreement(tail, run, twin, sample) if twin else None
            if "train" not in roles:
                _carry_rejection(tail, run, run_trunk(self.own_graph()), sample)
            tail.metadata = replace(tail.metadata, precision=precision)
        else:
            run = run_trunk(graph)
        with without_tf32():
            tail, prospects = adapt_tail(
                tail, run, rules, roles, twin=twin, teach=teach, boost=boost
            )
        return Deployed(self.trunk, tail, graph, roles["validation"], prospects, agreement)

    def write_onnx(self, path: Path) -> None:
        write_onnx(self.trunk, self.tail, self.own_graph(), path, self.check_on)

    def save(self, folder: Path, *, half: bool) -> None:
        """Write a run's two model files."""
        self.write_onnx(folder / ONNX)
        save_verdict(assemble(self.trunk, self.tail), folder / KERAS, half=half)

    def own_graph(self) -> onnx.ModelProto:
        if self.graph is None:
            raise OctkerasError(
                f"This model's thresholds belong to its {self.tail.metadata.precision} ONNX file. "
                "Give the run folder, which holds both."
            )
        return self.graph


def _agreement(tail: Tail, reduced: Graph, exact: Graph, scans: Examples) -> float:
    """The share of labels that a reduced trunk keeps. One that spoils many is refused."""
    after, before = (
        measurer(tail.represent, trunk)(scans, "Comparing")["logits"].argmax(axis=1)
        for trunk in (reduced, exact)
    )
    agreement, changed = float(np.mean(after == before)), after != before
    spoiled, mended = (
        np.sum(changed & scans.allowed[range(len(scans)), found]) for found in (before, after)
    )
    if agreement < MIN_AGREEMENT and stats.binom.sf(spoiled - 1, spoiled + mended, 0.5) < 0.05:
        raise OctkerasError(
            f"In this precision only {agreement:.0%} of the validation scans keep their label, and "
            f"{spoiled} that were right turn wrong. Use a higher precision."
        )
    return agreement


def _carry_rejection(tail: Tail, new: Graph, old: Graph, scans: Examples) -> None:
    """Scale the threshold as the new trunk scales the same scans' scores, which admits none."""
    after, before = (
        np.asarray(tail.mahalanobis(measurer(tail.represent, trunk)(scans, "Comparing")["vector"]))
        for trunk in (new, old)
    )
    if (fitted := tail.metadata.fitted).ood_threshold is not None:
        scaled = float(fitted.ood_threshold * np.median(after / before))
        tail.set_calibration(replace(fitted, ood_threshold=scaled))
