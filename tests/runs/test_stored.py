"""Runs that earlier releases wrote, which every later one must open. record_stored.py made them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import octkeras
from octkeras.contract import FORMAT_VERSION
from octkeras.runs.folder import Run

STORED = Path(__file__).with_name("stored")
EVERY_RUN = pytest.mark.parametrize(
    "stored",
    sorted(STORED.glob("*/*/")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)


@EVERY_RUN
@pytest.mark.parametrize("kind", ["onnx", "keras"])
def test_a_stored_model_gives_its_recorded_verdicts(stored, kind, tmp_path):
    model = stored if kind == "onnx" else stored / "model.keras"
    octkeras.predict(model, np.load(stored.parent / "scans.npy"), tmp_path / "found.csv")
    found, recorded = map(pd.read_csv, (tmp_path / "found.csv", f"{stored}-{kind}.csv"))
    for table in (found, recorded):
        table["reason"] = table["reason"].str.partition(" (")[0]  # the brackets quote a score
    # Processors round int8 differently.
    loose = kind == "onnx" and Run.open(stored).settings.precision == "int8"
    tolerance = 2e-2 if loose else 1e-3
    pd.testing.assert_frame_equal(found[recorded.columns], recorded, rtol=tolerance, atol=tolerance)
    assert recorded["decision"].nunique() > 1


@EVERY_RUN
def test_a_stored_run_keeps_its_records(stored):
    run = Run.open(stored)
    split = run.split()
    assert run.settings.recipe == stored.name
    assert set(run.fitted_scans()["hash"]) == set(split["hash"])
    assert run.fitted_patients() == {run.data: set(split["patient"])}
    assert run.history()["epoch"].iloc[0] == 1


@pytest.mark.parametrize("name", ["davisnet", "hybrid"])
def test_a_stored_model_exports_with_its_verdicts_and_its_heatmap(name, tmp_path):
    stored, scans = STORED / "v1" / name, np.load(STORED / "v1/scans.npy")[..., None]
    again = octkeras.export(stored / "model.keras", tmp_path / "model.onnx").path
    for found in (octkeras.load(it).graph(scans) for it in (again, stored / "model.keras")):
        for output, expected in octkeras.load(stored).graph(scans).items():
            np.testing.assert_allclose(found[output], expected, 1e-2, 3e-2, err_msg=output)


def test_a_run_of_a_newer_format_is_refused(tmp_path):
    run = shutil.copytree(STORED / "v1/davisnet", tmp_path / "run")
    newer = {"format_version": FORMAT_VERSION + 1, "laid out": "otherwise"}
    (run / "settings.json").write_text(json.dumps(newer))
    message = f"run has format version {FORMAT_VERSION + 1}.*Upgrade octkeras"
    with pytest.raises(octkeras.OctkerasError, match=message):
        octkeras.load(run)
