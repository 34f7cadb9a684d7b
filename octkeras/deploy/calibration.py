"""Calibrate a verdict on the ONNX trunk that it is deployed with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import keras
import numpy as np
import onnx
from scipy import stats

from octkeras.contract import OctkerasError, Precision
from octkeras.data.examples import Examples
from octkeras.deploy.conversion import convert_trunk, trunk_of
from octkeras.deploy.export import run_trunk
from octkeras.deploy.precision import with_precision
from octkeras.deploy.sessions import Graph
from octkeras.reliability.calibration import Prospects, adapt_tail, measurer
from octkeras.reliability.tail import Tail
from octkeras.runs.model_files import ModelFiles
from octkeras.runs.settings import Rules

AGREEMENT_SCANS = 256
MIN_AGREEMENT = 0.9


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
