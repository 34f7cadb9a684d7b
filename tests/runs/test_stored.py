"""Runs that earlier releases wrote, which every later one must open. record_stored.py made them."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import octkeras
from octkeras.contract import FORMAT_VERSION
from octkeras.runs.folder import Run

STORED = Path(__file__).with_name("stored")


def each(pattern):
    """Parametrise over the folders that hold such a file."""
    folders = sorted(path.parent for path in STORED.glob(f"*/*/{pattern}"))
    return pytest.mark.parametrize("stored", folders, ids=lambda it: f"{it.parent.name}-{it.name}")


@each("model.onnx")
@pytest.mark.parametrize("kind", ["onnx", "keras"])
def test_a_stored_model_gives_its_recorded_verdicts(stored, kind, tmp_path):
    is_run = (stored / "settings.json").exists()
    model = stored if is_run and kind == "onnx" else stored / f"model.{kind}"
    octkeras.predict(model, np.load(stored.parent / "scans.npy"), tmp_path / "found.csv")
    found, recorded = map(pd.read_csv, (tmp_path / "found.csv", f"{stored}-{kind}.csv"))
    for table in (found, recorded):
        table["reason"] = table["reason"].str.partition(" (")[0]  # the brackets quote a score
    # Processors round int8 differently.
    loose = kind == "onnx" and octkeras.load(model).metadata.precision == "int8"
    tolerance = 2e-2 if loose else 1e-3
    pd.testing.assert_frame_equal(found[recorded.columns], recorded, rtol=tolerance, atol=tolerance)
    assert recorded["decision"].nunique() > 1


@pytest.mark.parametrize("stored", sorted(STORED.glob("*/*-eye.csv")), ids=lambda it: it.stem)
def test_a_stored_model_gives_its_recorded_verdict_on_an_eye(stored):
    model = stored.with_name(stored.stem.removesuffix("-eye")) / "model.onnx"
    found = octkeras.load(model).predict(np.load(stored.parent / "scans.npy"), by="eye")
    names = ["label", "decision", "reason", "findings"]
    assert found[names].fillna("").to_dict() == pd.read_csv(stored)[names].fillna("").to_dict()


@each("settings.json")
def test_a_stored_run_keeps_its_records(stored):
    run, written = Run.open(stored), json.loads((stored / "settings.json").read_text())
    kept = json.loads(json.dumps(asdict(run.settings)))
    assert {name: kept[name] for name in written["settings"]} == written["settings"]
    scans = (stored / "hashes.txt").read_text().splitlines()
    assert list(run.fitted_scans()["hash"]) == [line[:32] for line in scans]
    patients = pd.read_csv(stored / "patients.csv", dtype=str).groupby("data")["patient"]
    assert run.fitted_patients() == patients.agg(set).to_dict()
    assert list(run.split()["path"]) == list(pd.read_csv(stored / "split.csv")["path"])
    if (stored / "history.csv").exists():
        assert run.history()["epoch"].iloc[0] == 1


@pytest.mark.parametrize("recipe", ["baseline", "compact", "davisnet", "hybrid"])
def test_the_records_of_a_first_release_run_agree(recipe):
    run = Run.open(STORED / "0.1.0" / recipe)
    split = run.split()
    assert run.settings.recipe == recipe
    assert set(run.fitted_scans()["hash"]) == set(split["hash"])
    assert run.fitted_patients() == {run.data: set(split["patient"])}
    assert run.history()["epoch"].iloc[0] == 1


@pytest.mark.parametrize("name", ["0.1.0/davisnet", "0.1.0/hybrid", "0.2.0/custom"])
def test_a_stored_model_exports_with_its_verdicts_and_its_heatmap(name, tmp_path):
    stored = STORED / name
    scans = np.load(stored.parent / "scans.npy")[..., None]
    again = octkeras.export(stored / "model.keras", tmp_path / "model.onnx").path
    for found in (octkeras.load(it).graph(scans) for it in (again, stored / "model.keras")):
        for output, expected in octkeras.load(stored).graph(scans).items():
            np.testing.assert_allclose(found[output], expected, 1e-2, 3e-2, err_msg=output)


def test_a_run_of_a_newer_format_is_refused(tmp_path):
    run = shutil.copytree(STORED / "0.1.0/davisnet", tmp_path / "run")
    newer = {"format_version": FORMAT_VERSION + 1, "laid out": "otherwise"}
    (run / "settings.json").write_text(json.dumps(newer))
    message = f"run has format version {FORMAT_VERSION + 1}.*Upgrade octkeras"
    with pytest.raises(octkeras.OctkerasError, match=message):
        octkeras.load(run)
