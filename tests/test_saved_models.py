"""The trained models. Their accuracy needs real scans, and is in their cards."""

import configparser
import json
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import h5py
import numpy as np
import pytest

import octkeras
from octkeras.data.phantoms import draw_phantom
from octkeras.data.prepare import prepare
from octkeras.reliability.verdict import load_verdict
from octkeras.runs import model_files

ROOT = Path(__file__).parents[1]
EACH = pytest.mark.parametrize("name", model_files.TRAINED)


@EACH
def test_a_trained_model_holds_nothing_that_names_a_patient_or_a_path(name):
    folder = ROOT / "saved_models" / name
    names = {"model.onnx", "model.keras", "settings.json", "hashes.txt", "README.md"}
    assert {path.name for path in folder.iterdir()} == names
    record = json.loads((folder / "settings.json").read_text())
    assert (record["data"], record["settings"]["weights"]) == (None, "pretrained")


def test_the_trained_models_are_small_enough_for_git():
    sizes = [path.stat().st_size for path in (ROOT / "saved_models").glob("*/*")]
    assert max(sizes) < 50e6
    assert sum(sizes) < 120e6


@EACH
def test_keras_kernels_are_stored_in_float16(name):
    kinds = {}
    with ZipFile(ROOT / "saved_models" / name / "model.keras") as archive:
        weights = h5py.File(archive.open("model.weights.h5"))
        weights.visititems(lambda key, x: kinds.update({key: x.dtype} if _is_kernel(x) else {}))
    assert set(kinds.values()) == {np.dtype("float16")}


def _is_kernel(item):
    return isinstance(item, h5py.Dataset) and item.ndim == 4


@EACH
def test_a_trained_model_opens_by_name_and_rejects_what_is_no_scan(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = octkeras.load(name)
    assert model.metadata.precision == "int8"
    rows, columns = np.mgrid[:496, :512]
    images = [
        *(np.full(rows.shape, grey) for grey in (0, 128, 255)),
        np.random.default_rng(0).integers(256, size=rows.shape),
        (rows // 32 + columns // 32) % 2 * 255,
        rows // 2,
        127 + 127 * np.sin(rows / 9),
    ]
    assert set(model.predict(np.array(images, np.uint8))["decision"]) == {"reject"}


@EACH
def test_a_trained_model_has_a_grad_cam(name):
    verdict = load_verdict(ROOT / "saved_models" / name / "model.keras")
    scan = prepare(draw_phantom("CNV", np.random.default_rng(0)), verdict.input_shape[1:3])
    assert octkeras.cam(verdict, scan[None]).max() > 0.9


def test_predicting_one_jpeg_imports_no_heavy_library(clinic):
    scan = next(clinic.rglob("*.*"))
    script = (
        "import sys; from octkeras.cli import main;"
        "main(['predict', 'kermany-compact', sys.argv[1]]);"
        "print({'tensorflow', 'keras', 'pandas', 'scipy', 'pydicom', 'onnx'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, scan], capture_output=True, text=True)
    _, row, heavy = done.stdout.splitlines()
    assert (scan.name in row, heavy) == (True, "set()")


def test_a_model_that_is_not_installed_says_where_it_is(monkeypatch, tmp_path):
    monkeypatch.setattr(model_files, "_homes", lambda: [tmp_path])
    with pytest.raises(octkeras.OctkerasError, match="saved_models/kermany-davisnet in a clone"):
        octkeras.load("kermany-davisnet")


def test_the_wheel_lists_every_package():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    folders = (path.parent.relative_to(ROOT) for path in (ROOT / "octkeras").rglob("__init__.py"))
    expected = {".".join(folder.parts) for folder in folders} | {"octkeras.saved_models"}
    assert set(config["options"]["packages"].split()) == expected
