"""A guarantee is printed or stored only where its conditions hold."""

import json
import shutil

import pytest
from PIL import Image

import octkeras
from octkeras import OctkerasError, experiments
from octkeras.data.listing import list_dataset


def test_resized_copies_of_fitted_scans_are_recognised_without_a_list_of_patients(run, tmp_path):
    bare = shutil.copytree(run, tmp_path / "bare", ignore=shutil.ignore_patterns("*.csv"))
    split = octkeras.runs.folder.Run.open(run).split()
    for number, row in enumerate(split[split["split"] != "test"].itertuples()):
        (folder := tmp_path / "copies" / row.label).mkdir(parents=True, exist_ok=True)
        Image.open(row.path).resize((224, 224)).save(
            folder / f"{row.label}-9{number}-1.jpg", quality=90
        )
    with pytest.raises(OctkerasError, match="or on copies of them"):
        octkeras.calibrate(bare, tmp_path / "copies", tmp_path / "new")


def test_a_run_from_a_bare_file_always_says_that_overlap_was_not_checked(run, clinic, tmp_path):
    with pytest.raises(OctkerasError, match="overlap with"):
        octkeras.calibrate(run / "model.keras", clinic, tmp_path / "run", max_risk=0.2)
    outcome = octkeras.calibrate(run / "model.keras", clinic, tmp_path / "run")
    assert json.loads((outcome.path / "settings.json").read_text())["settings"]["size"] == 64
    report = octkeras.evaluate(
        outcome.path / "model.onnx", clinic, tmp_path / "report", faithfulness=0
    )
    for summary in (outcome.summary(), report.summary()):
        assert "not guaranteed: overlap with the training data" in summary


def test_no_risk_is_certified_by_image(run, clinic, tmp_path):
    with pytest.raises(OctkerasError, match="counted many times"):
        octkeras.calibrate(run, clinic, tmp_path / "run", max_risk=0.2, split_by="image")


def test_new_numbers_reach_both_model_files_without_tensorflow(run, clinic, tmp_path):
    outcome = octkeras.calibrate(run, clinic, tmp_path / "run", coverage=0.8)
    onnx, keras = (octkeras.load(outcome.path / f"model.{kind}") for kind in ("onnx", "keras"))
    assert onnx.metadata == keras.metadata == outcome.metadata
    found, expected = onnx.predict(clinic), keras.predict(clinic)
    assert found["confidence"].to_numpy() == pytest.approx(
        expected["confidence"].to_numpy(), abs=1e-4
    )
    assert (found["reason_code"] == expected["reason_code"]).mean() > 0.97
    assert (found["prediction_set"] == "").mean() == pytest.approx(0.2, abs=0.1)


def test_an_onnx_file_with_zeroed_weights_is_refused(run, tmp_path):
    content = bytearray((run / "model.onnx").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 256] = bytes(256)
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(OctkerasError, match="checksum"):
        octkeras.load(tmp_path / "model.onnx")


def test_a_trial_matches_classes_in_any_letter_case(run, clinic, tmp_path):
    table = list_dataset(clinic)[["path", "label"]]
    table.assign(label=table["label"].str.lower()).to_csv(tmp_path / "lower.csv", index=False)
    assert experiments.trial(octkeras.load(run), tmp_path / "lower.csv").right.mean() > 0.8
