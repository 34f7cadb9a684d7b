import shutil
import subprocess
import sys

import keras
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

import octkeras
from octkeras.data.phantoms import draw_phantom, write_phantoms
from octkeras.runs.folder import HASHES, KERAS, ONNX, Run, write_settings


@pytest.fixture(scope="module")
def shipped(run, tmp_path_factory):
    """A run without its patient data, as a saved model is."""
    folder = tmp_path_factory.mktemp("shipped")
    for name in (ONNX, KERAS, HASHES):
        shutil.copy(run / name, folder)
    write_settings(folder, Run.open(run).settings, None, None)
    return folder


def test_fitted_patients_are_left_out_even_with_new_scans(run, phantoms, tmp_path):
    data, split = shutil.copytree(phantoms, tmp_path / "data"), Run.open(run).split()
    patient = split.query("split == 'train' and label == 'CNV'")["patient"].iloc[0]
    scan = draw_phantom("CNV", np.random.default_rng(9))
    Image.fromarray(scan).save(data / f"CNV/CNV-{patient}-9.png")
    outcome = octkeras.evaluate(run, data, tmp_path / "out", faithfulness=0)
    rows = pd.read_csv(tmp_path / "out/scans.csv", dtype={"patient": str})
    assert set(rows["patient"]) == set(split.query("split == 'test'")["patient"])
    assert "Left out 289 scans of 144 patients" in outcome.summary()


def test_classes_match_by_name_and_another_clinics_ids_do_not_count(run, clinic, tmp_path):
    for name in ("DRUSEN", "NORMAL"):
        shutil.copytree(clinic / name, tmp_path / "data" / name.lower())
    outcome = octkeras.evaluate(
        run, tmp_path / "data", tmp_path / "out", faithfulness=1, score_cam=True
    )
    rows = pd.read_csv(tmp_path / "out/scans.csv")
    assert len(rows) == 60
    best = rows.filter(regex="^p_").idxmax(axis=1).str.removeprefix("p_")
    assert outcome.metrics["accuracy"] == (best == rows["truth"]).mean() > 0.8
    assert "Score-CAM" in outcome.summary()


def test_a_bare_onnx_file_says_what_it_could_not_do(run, clinic, tmp_path):
    (tmp_path / "noise").mkdir()
    noise = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise/a.png")
    octkeras.evaluate(run / "model.onnx", clinic, tmp_path, ood=tmp_path / "noise", faithfulness=1)
    page = (tmp_path / "report.html").read_text()
    assert "overlap with the training data could not be checked" in page
    assert "they need Keras weights" in page


def test_explain_draws_overlays_at_the_scans_own_size(run, clinic, tmp_path):
    rows = octkeras.load(run).predict(clinic / "CNV")
    scan = rows.query("decision != 'reject'")["path"].iloc[0]
    blank = np.zeros((40, 50), np.uint8)
    sources = [scan, blank, tmp_path / "absent.png"]
    outcome = octkeras.explain(run, sources, tmp_path, methods=["grad-cam", "grad-cam++"])
    rows = pd.read_csv(tmp_path / "scans.csv", keep_default_na=False)
    assert list(rows["decision"][1:]) == ["reject", "error"]
    assert list(rows["pictures"][1:]) == ["", ""]
    names = rows["pictures"][0].split("|")
    assert len(names) == 2 + 2  # two methods, and both CBAMs' attention
    assert {Image.open(tmp_path / name).size for name in names} == {Image.open(scan).size}
    assert len(outcome.errors) == 1


def test_follow_up_scans_of_fitted_patients_are_left_out_by_every_later_run(tiny, clinic, tmp_path):
    data = tmp_path / "hospital"
    shutil.copytree(clinic, data / "train")
    write_phantoms(data / "test", patients=128, seed=4)  # the same 120 patients, and 8 more
    first = octkeras.train(data / "train", tmp_path / "a", **tiny | {"epochs": 0, "test_share": 0})
    other = write_phantoms(tmp_path / "elsewhere", patients=40, seed=5)
    second = octkeras.calibrate(first.path, other, tmp_path / "b")
    for run in (first, second):
        for scans in (data, data / "test"):
            outcome = octkeras.evaluate(run.path, scans, tmp_path / "out", faithfulness=0)
            assert outcome.metrics["data"]["patients"] == 8


def test_no_command_replaces_a_label_file(run, clinic, tmp_path):
    labels = tmp_path / "scans.csv"
    labels.write_text(text := f"path,label,patient\n{next(clinic.glob('CNV/*'))},CNV,1\n")
    for command, out in (("evaluate", tmp_path), ("explain", tmp_path), ("predict", labels)):
        with pytest.raises(octkeras.OctkerasError, match="no record that this command wrote it"):
            getattr(octkeras, command)(run, labels if command == "evaluate" else clinic, out)
    assert labels.read_text() == text


def test_explain_does_not_explain_its_own_pictures(run, clinic, tmp_path):
    for path in sorted(clinic.glob("CNV/*"))[:3]:
        shutil.copy(path, tmp_path)
    for _ in range(2):
        octkeras.explain(run, tmp_path, tmp_path / "out", internals=False)
    assert len(list(tmp_path.glob("out/*.png"))) > 0
    assert len(pd.read_csv(tmp_path / "out/scans.csv")) == 3


def test_each_scan_goes_through_the_graph_once(run, clinic, tmp_path, monkeypatch):
    data = shutil.copytree(clinic, tmp_path / "data")
    (data / "DME").rename(data / "HOLE")  # errors, for the gallery
    passed, forward = [], onnxruntime.InferenceSession.run

    def counting(session, names, feed):
        passed.extend(scan.tobytes() for scan in feed["scan"])
        return forward(session, names, feed)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", counting)
    outcome = octkeras.evaluate(run, data, tmp_path / "out", faithfulness=0)
    assert "The errors" in (tmp_path / "out/report.html").read_text()
    assert outcome.metrics["localisation"]
    assert outcome.metrics["conformal"]["sweep"]
    assert len(passed) == len(set(passed)) == 120


def test_no_command_needs_tensorflow_for_what_the_graph_gives(shipped, clinic, tmp_path):
    code = """if True:
        import sys, octkeras
        model, data = sys.argv[1:]
        octkeras.explain(model, data + "/CNV", "explained")
        assert "pandas" not in sys.modules
        octkeras.evaluate(model, data, "report", faithfulness=1)
        octkeras.calibrate(model, data, "calibrated")
        assert not {"tensorflow", "keras"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code, shipped, clinic], cwd=tmp_path, check=True)
    assert list(tmp_path.glob("explained/*lesion-map.png"))


def test_a_run_without_patient_data_leaves_out_its_scans_and_says_what_it_cannot_check(
    run, shipped, phantoms, tmp_path
):
    outcome = octkeras.evaluate(
        shipped, phantoms, tmp_path / "report", faithfulness=1, score_cam=True
    )
    rows, split = pd.read_csv(tmp_path / "report/scans.csv"), Run.open(run).split()
    assert set(rows["path"]) == set(split.query("split == 'test'")["path"])
    assert "overlap with the training data could not be checked" in outcome.summary()
    assert "Grad-CAM++" in outcome.summary()
    octkeras.explain(
        shipped, rows.query("decision != 'reject'")["path"].iloc[0], tmp_path, layers=["cbam1"]
    )
    assert list(tmp_path.glob("*grad-cam-cbam1.png"))


def test_a_users_model_is_explained_under_its_own_layer_names(examples, clinic, tmp_path):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((64, 64, 1)),
            keras.layers.Rescaling(1 / 255),
            keras.layers.Conv2D(8, 8, 8, activation="relu", name="maps"),
            keras.layers.Flatten(),
            keras.layers.Dropout(0.1),
            keras.layers.Dense(8, name="vector"),
            keras.layers.Dense(4, name="scores"),
        ]
    )
    labels = np.array(examples.classes)[examples.labels]
    roles = {
        role: octkeras.Examples.of(
            examples.pixels[rows], labels=labels[rows], patients=rows, classes=examples.classes
        )
        for role, rows in zip(
            ("train", "validation", "calibration"), np.split(np.arange(64), [32, 44]), strict=True
        )
    }
    names = {"features": "maps", "embedding": "vector", "logits": "scores", "reject_on": ["maps"]}
    rules = octkeras.Rules(coverage=0.9, ood_quantile=None)
    octkeras.adapt(model, rules=rules, **roles, **names).save(tmp_path / "own.keras")
    outcome = octkeras.evaluate(tmp_path / "own.keras", clinic, tmp_path / "out", faithfulness=1)
    methods = [row["method"] for row in outcome.metrics["faithfulness"]]
    assert methods == ["Grad-CAM", "random"]
