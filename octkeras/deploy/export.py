"""Export a verdict, and keep the result only if it agrees with Keras."""

import os
from pathlib import Path

import keras
import numpy as np
import onnx
import tensorflow as tf

from octkeras.contract import CHECKS, INPUT, OctkerasError
from octkeras.data.examples import Examples
from octkeras.data.phantoms import CLASSES, draw_phantom
from octkeras.data.prepare import prepare
from octkeras.data.writing import atomic_path
from octkeras.deploy.checksum import with_checksum
from octkeras.deploy.conversion import join
from octkeras.deploy.sessions import Graph, OnnxGraph, Outputs
from octkeras.models.inference import compiled, without_tf32
from octkeras.reliability.tail import Tail
from octkeras.reliability.triage import top_class
from octkeras.reliability.verdict import parts

_TOLERANCES = {
    "probabilities": 1e-4,
    "embedding": 1e-3,
    "ood_score": 1e-3,
    "entropy": 1e-2,
    "mc_std": 1e-2,
    **dict.fromkeys(("prediction_set", "decision", "reason", "familiar"), 0),
    "heatmap": 0.2,  # scaling a faint map to a peak of 1 magnifies its rounding
    **dict.fromkeys(CHECKS, 1e-2),
}


def run_trunk(trunk: onnx.ModelProto) -> Graph:
    return OnnxGraph(trunk.SerializeToString())


def write_onnx(
    trunk: keras.Model,
    tail: Tail,
    converted: onnx.ModelProto,
    path: str | os.PathLike[str],
    check_on: Examples | None = None,
) -> None:
    """Write the verdict, and compare it with Keras on a few of `check_on`, or else on phantoms."""
    scans = _phantoms(tail) if check_on is None else next(check_on.sample(4).batches())
    # A reduced trunk is not meant to equal Keras's, and was compared by its labels.
    reference = compiled(trunk) if tail.metadata.precision == "fp32" else run_trunk(converted)
    with atomic_path(path) as partial:
        partial.write_bytes(with_checksum(join(converted, tail)))
        with without_tf32():
            _compare(OnnxGraph(partial)(scans), tail, reference(scans))


def write_saved_model(verdict: keras.Model, folder: Path) -> None:
    """Write the verdict for TF Serving, with its metadata in `assets.extra/octkeras.json`."""
    trunk, tail = parts(verdict)
    signature = [{INPUT: tf.TensorSpec(verdict.input_shape, tf.uint8, INPUT)}]
    archive = keras.export.ExportArchive()
    archive.track(verdict)
    archive.add_endpoint("serve", lambda inputs: dict(verdict(inputs[INPUT])), signature)
    archive.write_out(str(folder), verbose=False)
    (folder / "assets.extra").mkdir()
    (folder / "assets.extra/octkeras.json").write_text(tail.metadata.to_json())
    serve, scans = tf.saved_model.load(folder).signatures["serving_default"], _phantoms(tail)
    found = {name: x.numpy() for name, x in serve(**{INPUT: tf.constant(scans)}).items()}
    _compare(found, tail, compiled(trunk)(scans))


def _phantoms(tail: Tail) -> np.ndarray:
    rng = np.random.default_rng(0)
    return np.stack([prepare(draw_phantom(c, rng), tail.metadata.size) for c in CLASSES])


def _compare(found: Outputs, tail: Tail, maps: Outputs) -> None:
    measures = tail.measure(maps)
    # Rounding alone can send a scan down a tree's other branch, or tip a tie between classes. So
    # Keras goes on from the file's own embedding and class, and the embedding is compared too.
    if tail.trees is not None:
        measures["logits"] = tail.trees(found["embedding"])
    expected = tail.decide(measures) | tail.maps(maps, top_class(found["probabilities"]))
    # Likewise for a score that sits on its threshold: the file's own scores must give its verdict.
    expected["prediction_set"] = tail.conformal(found["probabilities"])
    expected |= tail.triage(found)
    for name in (name for name in _TOLERANCES if name in expected):
        wanted = np.asarray(expected[name], float)
        gap = np.max(np.abs(found[name] - wanted) / np.maximum(np.abs(wanted), 1))
        if not gap <= _TOLERANCES[name]:
            raise OctkerasError(
                f"The export differs from Keras in {name}, by {gap:.2g}, so it was not kept."
            )
