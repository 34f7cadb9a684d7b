"""Give a model's files new thresholds without TensorFlow, where nothing but numbers change."""

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import h5py
import numpy as np
import onnx

from octkeras.contract import METADATA_KEY, Calibration, Metadata, OctkerasError
from octkeras.data.examples import Examples
from octkeras.deploy.checksum import with_checksum
from octkeras.deploy.predictor import Predictor
from octkeras.deploy.sessions import OnnxGraph
from octkeras.reliability.rules import or_infinity
from octkeras.reliability.thresholds import (
    REJECTION,
    Prospects,
    Scored,
    decide,
    fit_thresholds,
    held_out,
)
from octkeras.runs.folder import KERAS, ONNX
from octkeras.runs.settings import Rules

THRESHOLD_WEIGHTS = {"temperature": "temperature", "floors": "conformal", "max_entropy": "triage"}
"""These keep their names in an ONNX file. Each is the first weight of the layer beside it."""


def has_named_thresholds(model: onnx.ModelProto) -> bool:
    """The first release's files have not."""
    return len(_named(model)) == len(THRESHOLD_WEIGHTS)


def refit(
    predictor: Predictor, metadata: Metadata, roles: Mapping[str, Examples], rules: Rules
) -> tuple[Metadata, Prospects]:
    scored = {
        role: Scored(scans, predictor.run(scans.batches()))
        for role, scans in held_out(roles, rules).items()
    }
    rejection = {name: getattr(metadata.fitted, name) for name in REJECTION}
    fitted, prospects = fit_thresholds(rules, rejection, **scored)
    return replace(metadata, calibration=fitted), prospects


def write_with(metadata: Metadata, model: onnx.ModelProto, keras_file: Path, folder: Path) -> None:
    """Write both model files into `folder`, with this metadata and its thresholds."""
    values = _values(metadata.fitted)
    for name, tensor in _named(model).items():
        tensor.CopyFrom(onnx.numpy_helper.from_array(values[name], tensor.name))
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.to_json()})
    (folder / ONNX).write_bytes(content := with_checksum(model))
    found = OnnxGraph(content)(np.zeros((1, *metadata.size, 1), np.uint8))
    expected = decide(metadata.fitted, metadata.classes, found)["probabilities"]
    if not np.allclose(found["probabilities"], expected, atol=1e-5):
        raise OctkerasError("The ONNX model did not take its new thresholds, so it was not kept.")

    with ZipFile(keras_file) as old, ZipFile(folder / KERAS, "w") as new:
        config = json.loads(old.read("config.json"))
        tail = next(it for it in config["config"]["layers"] if it["class_name"] == "Tail")
        tail["config"]["metadata"] = metadata.to_json()
        with h5py.File(weights := io.BytesIO(old.read("model.weights.h5")), "r+") as h5:
            for name, layer in THRESHOLD_WEIGHTS.items():
                h5[f"layers/tail/{layer}/vars/0"][...] = values[name]
        changed = {
            "config.json": json.dumps(config).encode(),
            "model.weights.h5": weights.getvalue(),
        }
        for name in old.namelist():
            new.writestr(name, changed.get(name) or old.read(name))


def _values(fitted: Calibration) -> dict[str, np.ndarray]:
    values = (fitted.temperature, fitted.floors, or_infinity(fitted.entropy_threshold))
    return {
        name: np.array(x, np.float32) for name, x in zip(THRESHOLD_WEIGHTS, values, strict=True)
    }


def _named(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    bodies = [a.g for node in model.graph.node if node.name == "tail" for a in node.attribute]
    tensors = {it.name.removeprefix("tail/"): it for body in bodies for it in body.initializer}
    return {name: tensors[name] for name in THRESHOLD_WEIGHTS if name in tensors}
