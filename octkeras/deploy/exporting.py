"""Write a verdict as ONNX, and keep the file only if it agrees with Keras."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import onnx

from octkeras.contract import OctkerasError, Precision
from octkeras.data.examples import Examples
from octkeras.data.phantoms import CLASSES, draw_phantom
from octkeras.data.prepare import prepare
from octkeras.data.writing import atomic_path
from octkeras.deploy.conversion import convert_trunk, join, trunk_of
from octkeras.deploy.precision import with_precision
from octkeras.deploy.sessions import Graph, as_graph, open_session
from octkeras.models.inference import compiled
from octkeras.reliability.adapting import Prospects, adapt_tail, measurer
from octkeras.reliability.tail import Tail
from octkeras.runs.resolving import ModelFiles
from octkeras.runs.settings import Rules

AGREEMENT_SCANS = 256
MIN_AGREEMENT = 0.9
_TOLERANCES = {
    "probabilities": 1e-4,
    "ood_score": 1e-3,
    "entropy": 1e-2,
    "mc_std": 1e-2,
    "heatmap": 1e-2,
}


class Fitted(NamedTuple):
    """`agreement` is the share of validation scans that a newly reduced trunk labels as before."""

    trunk: onnx.ModelProto
    prospects: Prospects
    agreement: float | None = None


def own_trunk(files: ModelFiles, trunk: keras.Model, tail: Tail) -> onnx.ModelProto | None:
    """The ONNX trunk whose features the tail was fitted on, if it can be had."""
    if files.onnx:
        return trunk_of(files.onnx, trunk)
    return convert_trunk(trunk) if tail.metadata.precision == "fp32" else None


def run_trunk(trunk: onnx.ModelProto) -> Graph:
    return as_graph(open_session(trunk.SerializeToString()))


def fit_in_precision(
    trunk: keras.Model,
    tail: Tail,
    precision: Precision,
    roles: Mapping[str, Examples],
    rules: Rules,
    *,
    fitted_on: onnx.ModelProto | None = None,
) -> Fitted:
    """Adapt the tail to the features of the ONNX trunk that it will be deployed with.

    Args:
        fitted_on: The trunk that the tail was fitted on before, which is kept if it has this
            precision.
    """
    if fitted_on is not None and precision == tail.metadata.precision:
        return Fitted(fitted_on, adapt_tail(tail, run_trunk(fitted_on), rules, **roles))
    exact = convert_trunk(trunk)
    reduced = with_precision(exact, precision, roles.get("train") or roles["validation"])
    run, sample = run_trunk(reduced), roles["validation"].sample(AGREEMENT_SCANS)
    agreement = None
    if precision != "fp32":
        agreement = _label_agreement(tail, run, run_trunk(exact), sample)
        if agreement < MIN_AGREEMENT:
            raise OctkerasError(
                f"In {precision}, only {agreement:.0%} of the validation scans keep their label. "
                "Use a higher precision."
            )
    if "train" not in roles:
        if fitted_on is None:
            raise OctkerasError(
                f"This model's thresholds belong to its {tail.metadata.precision} ONNX file. Give "
                "the run folder, which holds both."
            )
        _carry_rejection(tail, run, run_trunk(fitted_on), sample)
    tail.metadata = replace(tail.metadata, precision=precision)
    return Fitted(reduced, adapt_tail(tail, run, rules, **roles), agreement)


def write_onnx(
    trunk: keras.Model, tail: Tail, converted: onnx.ModelProto, path: str | os.PathLike[str]
) -> None:
    with atomic_path(path) as partial:
        onnx.save(join(converted, tail), partial, format="protobuf")
        _compare(partial, tail, compiled(trunk) if _is_exact(tail) else run_trunk(converted))


def _is_exact(tail: Tail) -> bool:
    """A reduced trunk is not meant to equal Keras's, and was compared by its labels."""
    return tail.metadata.precision == "fp32"


def _compare(path: Path, tail: Tail, trunk: Graph) -> None:
    rng, metadata = np.random.default_rng(0), tail.metadata
    scans = np.stack([prepare(draw_phantom(name, rng), metadata.size) for name in CLASSES])
    expected, found = tail(trunk(scans)), as_graph(open_session(path))(scans)
    for name, tolerance in _TOLERANCES.items():
        scale = np.maximum(np.abs(expected[name]), 1)
        gaps = (np.abs(found[name] - np.asarray(expected[name])) / scale).reshape(len(scans), -1)
        # The best scan but one: rounding alone can send a scan down a tree's other branch.
        gap = np.sort(gaps.max(axis=1))[1 if metadata.head == "trees" else -1]
        if not gap <= tolerance:
            raise OctkerasError(
                f"The ONNX model's {name} differs from Keras's by {gap:.2g}, so it was not kept."
            )


def _label_agreement(tail: Tail, one: Graph, other: Graph, scans: Examples) -> float:
    a, b = (measurer(tail, trunk)(scans, "Comparing")["logits"].argmax(1) for trunk in (one, other))
    return float(np.mean(a == b))


def _carry_rejection(tail: Tail, new: Graph, old: Graph, scans: Examples) -> None:
    """Scale the threshold as the new trunk scales the same scans' scores, which admits none."""
    after, before = (
        np.asarray(tail.mahalanobis(measurer(tail, trunk)(scans, "Comparing")["vector"]))
        for trunk in (new, old)
    )
    threshold = tail.triage.max_ood_score
    threshold.assign(threshold.numpy() * np.median(after / before))
