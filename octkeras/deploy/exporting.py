"""Write a verdict as ONNX, and keep the file only if it agrees with Keras."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import keras
import numpy as np
import onnx
from scipy import stats

from octkeras.contract import OctkerasError, Precision
from octkeras.data.examples import Examples
from octkeras.data.phantoms import CLASSES, draw_phantom
from octkeras.data.prepare import prepare
from octkeras.data.writing import atomic_path
from octkeras.deploy.conversion import convert_trunk, join, trunk_of
from octkeras.deploy.precision import with_precision
from octkeras.deploy.sessions import Graph, OnnxGraph, Outputs
from octkeras.models.inference import compiled
from octkeras.reliability.adapting import Prospects, adapt_tail, measurer
from octkeras.reliability.tail import Tail
from octkeras.reliability.triage import top_class
from octkeras.runs.resolving import ModelFiles
from octkeras.runs.settings import Rules

AGREEMENT_SCANS = 256
MIN_AGREEMENT = 0.9
_TOLERANCES = {
    "probabilities": 1e-4,
    "embedding": 1e-3,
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
    return OnnxGraph(trunk.SerializeToString())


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
        return Fitted(fitted_on, adapt_tail(tail, run_trunk(fitted_on), rules, **roles, twin=None))
    exact = convert_trunk(trunk)
    reduced = with_precision(exact, precision, roles.get("train") or roles["validation"])
    run, sample = run_trunk(reduced), roles["validation"].sample(AGREEMENT_SCANS)
    twin = None if precision == "fp32" else run_trunk(exact)
    agreement = _agreement(tail, run, twin, sample) if twin else None
    if "train" not in roles:
        if fitted_on is None:
            raise OctkerasError(
                f"This model's thresholds belong to its {tail.metadata.precision} ONNX file. Give "
                "the run folder, which holds both."
            )
        _carry_rejection(tail, run, run_trunk(fitted_on), sample)
    tail.metadata = replace(tail.metadata, precision=precision)
    return Fitted(reduced, adapt_tail(tail, run, rules, **roles, twin=twin), agreement)


def write_onnx(
    trunk: keras.Model,
    tail: Tail,
    converted: onnx.ModelProto,
    path: str | os.PathLike[str],
    check_on: Examples | None = None,
) -> None:
    """Write the verdict, and compare it with Keras on a few of `check_on`, or else on phantoms."""
    if check_on is None:
        rng = np.random.default_rng(0)
        scans = np.stack([prepare(draw_phantom(c, rng), tail.metadata.size) for c in CLASSES])
    else:
        [scans] = check_on.sample(4).batches()
    # A reduced trunk is not meant to equal Keras's, and was compared by its labels.
    reference = compiled(trunk) if tail.metadata.precision == "fp32" else run_trunk(converted)
    with atomic_path(path) as partial:
        onnx.save(join(converted, tail), partial, format="protobuf")
        _compare(OnnxGraph(partial)(scans), tail, reference(scans))


def _compare(found: Outputs, tail: Tail, maps: Outputs) -> None:
    measures = tail.measure(maps)
    # Rounding alone can send a scan down a tree's other branch, or tip a tie between classes. So
    # Keras goes on from the file's own embedding and class, and the embedding is compared too.
    if tail.trees is not None:
        measures["logits"] = tail.trees(found["embedding"])
    expected = tail.decide(measures)
    expected["heatmap"] = tail.grad_cam(maps["features"], top_class(found["probabilities"]))
    for name, tolerance in _TOLERANCES.items():
        wanted = np.asarray(expected[name])
        gap = np.max(np.abs(found[name] - wanted) / np.maximum(np.abs(wanted), 1))
        if not gap <= tolerance:
            raise OctkerasError(
                f"The ONNX model differs from Keras in {name}, by {gap:.2g}, so it was not kept."
            )


def _agreement(tail: Tail, reduced: Graph, exact: Graph, scans: Examples) -> float:
    """The share of labels that a reduced trunk keeps. One that spoils many is refused."""
    after, before = (
        measurer(tail.represent, trunk)(scans, "Comparing")["logits"].argmax(axis=1)
        for trunk in (reduced, exact)
    )
    agreement, changed = float(np.mean(after == before)), after != before
    spoiled, mended = (np.sum(changed & (found == scans.labels)) for found in (before, after))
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
    threshold = tail.triage.max_ood_score
    threshold.assign(threshold.numpy() * np.median(after / before))
