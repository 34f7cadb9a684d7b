import json
import shutil

import numpy as np
import pandas as pd
import pytest

import octkeras
from octkeras.data.phantoms import write_phantoms
from octkeras.reliability.verdict import classifier_of, load_verdict
from octkeras.runs.folder import Run
from octkeras.training import fit


def test_a_run_holds_its_models_records_and_report(run):
    assert {path.name for path in run.iterdir()} == {
        *(
            "model.keras",
            "model.onnx",
            "settings.json",
            "history.csv",
            "split.csv",
            "hashes.txt",
            "patients.csv",
        ),
        *("report.html", "metrics.json", "scans.csv", "tensorboard", ".run.octkeras"),
    }
    split = Run.open(run).split()
    assert split.groupby("patient")["split"].nunique().max() == 1
    assert set(pd.read_csv(run / "scans.csv")["path"]) == set(
        split.query("split == 'test'")["path"]
    )
    assert json.loads((run / "metrics.json").read_text())["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"coverage": 0.99}, r"at least 99 calibration patients; .* has 24\. .*coverage=0\.96"),
        ({"max_risk": 0.01}, "at least 299 trusted patients"),
        ({"always_refer": "AMD"}, "AMD, but the classes are CNV"),
        ({"reject_on": "block9"}, "no layer 'block9'"),
        ({"backbone": "resnet50"}, "no use for the setting backbone"),
    ],
)
def test_what_cannot_work_is_said_before_training(
    phantoms, tiny, tmp_path, monkeypatch, changes, message
):
    monkeypatch.setattr(fit, "fit", lambda *_: pytest.fail("training began"))
    with pytest.raises(octkeras.OctkerasError, match=message):
        octkeras.train(phantoms, tmp_path / "run", **tiny | changes)
    assert not list(tmp_path.iterdir())


def test_fine_tuning_keeps_what_it_can_for_new_classes(run, tiny, tmp_path):
    data = write_phantoms(tmp_path / "data", patients=90, classes=("DME", "NORMAL", "CNV"), seed=3)
    (data / "CNV").rename(data / "Ödem ")
    settings = tiny | {"start_from": run, "epochs": 0, "enhancement": "clahe", "test_share": 0}
    outcome = octkeras.train(data, tmp_path / "tuned", **settings)
    assert outcome.metadata.classes == ("DME", "NORMAL", "Ödem")
    assert octkeras.load(outcome.path).metadata.enhancement == "clahe"
    old, new = (classifier_of(load_verdict(r / "model.keras")) for r in (run, outcome.path))
    np.testing.assert_array_equal(*(m.get_layer("block5_conv3").kernel for m in (old, new)))
    kernels = [m.get_layer("logits").kernel.numpy() for m in (old, new)]
    np.testing.assert_array_equal(kernels[0][:, [1, 3]], kernels[1][:, :2])
    before, after = (set(Run.open(it).fitted_scans()["hash"]) for it in (run, outcome.path))
    assert before < after


def test_fine_tuning_never_judges_on_the_earlier_runs_training_patients(
    run, phantoms, tiny, tmp_path
):
    data = shutil.copytree(phantoms, tmp_path / "data")
    (next((data / "CNV").iterdir()).parent / "CNV-9999-1.png").write_bytes(b"broken")
    settings = tiny | {"start_from": run, "epochs": 0, "seed": 1, "coverage": 0.6}
    settings |= {"validation_share": 0.3, "calibration_share": 0.3}
    outcome = octkeras.train(data, tmp_path / "tuned", **settings)
    before, after = (Run.open(r).split() for r in (run, outcome.path))
    trained = set(before.query("split == 'train'")["patient"])
    assert not trained & set(after.query("split != 'train'")["patient"])
    assert [error.path for error in outcome.errors] == [str(data / "CNV/CNV-9999-1.png")]


def test_a_wrong_calibration_label_is_named_with_the_way_out(run, clinic, tmp_path):
    rows = octkeras.load(run).predict(clinic).sort_values("p_DME")
    data = shutil.copytree(clinic, tmp_path / "data")
    for number, path in enumerate(rows["path"][:4]):
        (data / path.removeprefix(f"{clinic}/")).rename(data / f"DME/DME-900{number}-1.png")
    summary = octkeras.calibrate(run, data, tmp_path / "run", coverage=0.99).summary()
    assert "check the labels of DME-900" in summary
    lower = octkeras.export(tmp_path / "run", tmp_path / "lower.onnx", coverage=0.9).path
    shares = [
        (octkeras.load(model).predict(clinic)["decision"] == "trust").mean()
        for model in (tmp_path / "run", lower)
    ]
    assert shares[0] < 0.2 < 0.5 < shares[1]


def test_the_compact_recipe_ends_in_an_int8_run(clinic, tmp_path):
    settings = {"weights": None, "size": 64, "epochs": 1, "coverage": 0.9, "test_share": 0}
    outcome = octkeras.train(
        clinic, tmp_path / "run", recipe="compact", policy="float32", **settings
    )
    assert octkeras.load(outcome.path).metadata.precision == "int8"
    sizes = [(outcome.path / f"model.{kind}").stat().st_size for kind in ("onnx", "keras")]
    assert sizes[0] < sizes[1] / 2
    assert "of validation scans have the same label" in outcome.summary()
    int8, exact = (octkeras.load(outcome.path / f"model.{kind}") for kind in ("onnx", "keras"))
    ratios = exact.predict(clinic)["ood_score"] / int8.predict(clinic)["ood_score"]
    assert ratios.median() == pytest.approx(1, abs=0.15)
