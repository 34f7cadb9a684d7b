"""The client in the documentation, run as a reader would run it."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
import onnx
import pytest

import octkeras
from octkeras.contract import METADATA_KEY, OPSET, Enhancement

PAGE = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text(encoding="utf-8")
(CLIENT,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
ALONE = "import sys; sys.modules.update(octkeras=None, tensorflow=None, keras=None, onnx=None)\n"


@pytest.mark.parametrize("enhancement", get_args(Enhancement))
def test_the_client_gives_predicts_verdicts(run, phantoms, tmp_path, enhancement):
    model, path = onnx.load(run / "model.onnx"), tmp_path / "model.onnx"
    metadata = replace(octkeras.load(run).metadata, enhancement=enhancement)
    # The graph does not depend on the enhancement, so one run serves for all.
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.to_json()})
    onnx.save(model, path)
    noise = tmp_path / "noise.jpeg"
    cv2.imwrite(str(noise), np.random.default_rng(0).integers(0, 256, (70, 90), np.uint8))
    scans = [*sorted(phantoms.glob("*/*.png"))[::10], noise]

    command = [sys.executable, "-c", ALONE + CLIENT, path, *scans]
    verdicts = map(json.loads, subprocess.check_output(command, text=True).splitlines())

    rows = list(octkeras.load(path).rows(scans))
    if enhancement == "none":  # as the run was trained
        assert {row["decision"] for row in rows} > {"reject"}
    for verdict, row in zip(verdicts, rows, strict=True):
        row |= {name: pytest.approx(row[name], rel=1e-4) for name in ("ood_score", "confidence")}
        shown = ["path", "decision", "ood_score"]
        shown += ["label", "confidence", "prediction_set"] * (row["decision"] != "reject")
        assert verdict == {name: row[name] for name in shown}


def test_the_page_gives_the_files_opset_and_every_output_and_field(run):
    model = onnx.load(run / "model.onnx")
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", OPSET)]
    assert f"**opset {OPSET}** and IR version {model.ir_version}" in PAGE
    metadata = json.loads(octkeras.load(run).metadata.to_json())
    names = [*(output.name for output in model.graph.output), *metadata, *metadata["calibration"]]
    assert [name for name in names if f"`{name}`" not in PAGE] == []
