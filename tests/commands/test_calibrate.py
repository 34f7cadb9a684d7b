import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import octkeras
from octkeras.data.phantoms import write_phantoms
from octkeras.runs.folder import Run


@pytest.fixture(scope="module")
def recalibrated(run, clinic, tmp_path_factory):
    out = tmp_path_factory.mktemp("recalibrated") / "run"
    return octkeras.calibrate(run, clinic, out, coverage=0.95, always_refer=["CNV"])


def test_new_thresholds_leave_weights_and_rejection_alone(run, recalibrated, examples):
    old, new = (octkeras.load(model) for model in (run, recalibrated.path))
    assert new.metadata.fitted.coverage == 0.95
    assert new.metadata.fitted.floors != old.metadata.fitted.floors
    assert new.metadata.fitted.ood_threshold == old.metadata.fitted.ood_threshold
    for name in ("logits", "ood_score"):
        np.testing.assert_array_equal(*(p.graph(examples.pixels)[name] for p in (old, new)))
    roles = Run.open(recalibrated.path).split().groupby("split")["patient"].nunique()
    assert roles.to_dict() == {"calibration": 84, "validation": 36}


@pytest.mark.parametrize("file", ["model.onnx", "model.keras"])
def test_a_class_that_is_always_referred_is_never_trusted(recalibrated, clinic, file):
    rows = octkeras.load(recalibrated.path / file).predict(clinic / "CNV").query("label == 'CNV'")
    assert "trust" not in set(rows["decision"])
    assert "CNV is always referred" in set(rows["reason"])


def test_a_recalibrated_run_remembers_both_data_sets(recalibrated, phantoms, clinic, run, tmp_path):
    with pytest.raises(octkeras.OctkerasError, match="fitted on all 120 scans"):
        octkeras.evaluate(recalibrated.path, clinic, tmp_path)
    octkeras.evaluate(recalibrated.path, phantoms, tmp_path, faithfulness=0)
    held_out = Run.open(run).split().query("split == 'test'")
    assert set(pd.read_csv(tmp_path / "scans.csv")["path"]) == set(held_out["path"])


def test_another_precision_scales_rejection_without_admitting_more(run, clinic, tmp_path):
    outcome = octkeras.calibrate(run, clinic, tmp_path / "int8", precision="int8")
    assert octkeras.load(outcome.path).metadata.precision == "int8"
    scans = list(Run.open(outcome.path).split().query("split == 'validation'")["path"])
    old, new = (octkeras.load(model) for model in (run, outcome.path))
    ratio = (new.predict(scans)["ood_score"] / old.predict(scans)["ood_score"]).median()
    assert abs(ratio - 1) > 1e-3
    expected = old.metadata.fitted.ood_threshold * ratio
    assert new.metadata.fitted.ood_threshold == pytest.approx(expected, rel=1e-4)
    with pytest.raises(octkeras.OctkerasError, match="belong to its int8 ONNX file"):
        octkeras.calibrate(outcome.path / "model.keras", clinic, tmp_path / "bare")
    again = octkeras.export(outcome.path, tmp_path / "again.onnx")
    assert again.metadata == outcome.metadata


def test_refitted_rejection_makes_another_scanner_familiar(run, clinic, tmp_path):
    other = shutil.copytree(clinic, tmp_path / "upside-down")
    for path in other.rglob("*.png"):
        ImageOps.flip(Image.open(path)).point(lambda grey: 60 + 0.6 * grey).save(path)
    shares = []
    for refit in (False, True):
        outcome = octkeras.calibrate(run, other, tmp_path / str(refit), refit_rejection=refit)
        shares.append((octkeras.load(outcome.path).predict(other)["decision"] == "reject").mean())
    assert shares[0] > 0.9 > 0.15 > shares[1]


def test_a_certified_risk_is_tested_on_patients_of_its_own(run, clinic, tmp_path):
    outcome = octkeras.calibrate(run, clinic, tmp_path / "run", max_risk=0.2)
    assert outcome.metadata.fitted.max_risk == 0.2
    split = Run.open(outcome.path).split()
    assert set(split["split"]) == {"validation", "calibration", "risk"}
    assert split.groupby("patient")["split"].nunique().max() == 1


def test_wrong_labels_certify_nothing_and_write_no_model(run, tmp_path):
    data = write_phantoms(tmp_path / "data", patients=120, seed=2)
    for old, new in (("CNV", "x"), ("NORMAL", "CNV"), ("x", "NORMAL")):
        (data / old).rename(data / new)
    with pytest.raises(octkeras.OctkerasError, match="cannot be certified"):
        octkeras.calibrate(run, data, tmp_path / "run", max_risk=0.04)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_refusals_name_the_cause(run, clinic, tmp_path):
    with pytest.raises(octkeras.OctkerasError, match="needs Keras weights"):
        octkeras.calibrate(run / "model.onnx", clinic, tmp_path / "a")
    with pytest.raises(octkeras.OctkerasError, match=r"of each class.*DME has \d+ \(\d+ short\)"):
        octkeras.calibrate(run, clinic, tmp_path / "a", coverage=0.99, class_conditional=True)
    three = shutil.copytree(clinic, tmp_path / "three", ignore=shutil.ignore_patterns("DME"))
    with pytest.raises(octkeras.OctkerasError, match="no new patient with DME"):
        octkeras.calibrate(run, three, tmp_path / "a")
