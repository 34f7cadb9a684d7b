"""A clinic's first day: monitor, label, finetune, and labels on eyes."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import octkeras
from octkeras import OctkerasError
from octkeras.cli import main
from octkeras.data.listing import list_dataset
from octkeras.data.phantoms import draw_phantom


@pytest.fixture(scope="module")
def other_scanner(clinic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    for path in clinic.glob("*/*.png"):
        copy = folder / path.parent.name / path.name.replace("-", "-900", 1)  # ids of its own
        copy.parent.mkdir(exist_ok=True)
        Image.open(path).point(lambda grey: 100 + 0.6 * grey).save(copy)
    return folder


def test_another_mix_of_diseases_is_not_drift(run, clinic, tmp_path):
    for scans in (clinic, clinic / "CNV"):
        assert not octkeras.monitor(run, scans, tmp_path).drifted


def test_drift_is_found_and_its_labels_make_a_model_that_trusts_the_scanner(
    run, other_scanner, tmp_path, capsys
):
    assert (
        main(["monitor", str(run), str(other_scanner), "--out", str(tmp_path), "--label", "70"])
        == 3
    )
    assert "background level" in capsys.readouterr().out
    rows = list(csv.DictReader((tmp_path / "to-label.csv").open()))
    with (tmp_path / "labels.csv").open("w") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(row | {"label": Path(row["path"]).parent.name} for row in rows)
    outcome = octkeras.finetune(run, tmp_path / "labels.csv", tmp_path / "run")
    assert (outcome.metadata.fitted.scans, outcome.metadata.fitted.guaranteed) == (49, False)
    assert "not guaranteed" in outcome.summary()
    reports = (
        octkeras.evaluate(model, other_scanner, tmp_path / "report", faithfulness=0)
        for model in (run, outcome.path)
    )
    before, after = (report.metrics["triage"] for report in reports)
    assert after["trust"]["share"]["total"] == 120 - 70
    assert after["reject"]["share"]["value"] < 0.2 < 0.9 < before["reject"]["share"]["value"]
    assert after["trust"]["share"]["value"] > 0.1  # so narrow a network often wavers under dropout
    assert after["trust"]["accuracy"]["value"] > 0.9


def test_classes_are_added_dropped_or_kept_and_referred(run, clinic, tmp_path):
    table = list_dataset(clinic).replace({"label": {"CNV": "AMD", "DRUSEN": "AMD"}})
    table[table["label"] != "DME"][["path", "label", "patient"]].to_csv(
        tmp_path / "few.csv", index=False
    )
    with pytest.raises(OctkerasError, match="Cannot drop NORMAL"):
        octkeras.finetune(run, tmp_path / "few.csv", tmp_path / "run", drop=["NORMAL"])
    outcome = octkeras.finetune(run, tmp_path / "few.csv", tmp_path / "run", drop=["cnv", "DRUSEN"])
    assert outcome.metadata.classes == ("AMD", "DME", "NORMAL")
    rows = octkeras.load(outcome.path / "model.keras").predict(clinic / "DME")
    called = rows[rows["label"] == "DME"]
    assert len(called) > 0
    assert set(called["decision"]) == {"refer"}


def test_classes_that_no_label_tells_apart_keep_their_odds(run, clinic, examples, tmp_path):
    table = list_dataset(clinic).replace({"label": dict.fromkeys(["CNV", "DRUSEN"], "CNV|DRUSEN")})
    table[["path", "label", "patient"]].to_csv(tmp_path / "few.csv", index=False)
    tuned = octkeras.finetune(run, tmp_path / "few.csv", tmp_path / "run").path
    old, new = (octkeras.load(it).graph(examples.pixels)["logits"] for it in (run, tuned))
    np.testing.assert_allclose(new[:, 0] - new[:, 2], old[:, 0] - old[:, 2], atol=1e-3)


def test_scans_that_were_all_chosen_set_no_threshold(run, clinic, tmp_path):
    list_dataset(clinic)[["path", "label", "patient"]].assign(selection="chosen").to_csv(
        tmp_path / "a.csv", index=False
    )
    for command in (octkeras.finetune, octkeras.calibrate):
        with pytest.raises(OctkerasError, match="only randomly drawn"):
            command(run, tmp_path / "a.csv", tmp_path / "run")


def test_labels_on_eyes_give_a_report_and_a_guarantee_by_eye(run, tmp_path):
    rng, lines = np.random.default_rng(3), ["path,label,patient"]
    for patient in range(24):
        # Patient 1's disease is in no frame, so no rule can find it.
        label = "CNV" if patient % 2 else "NORMAL"
        shown = ["NORMAL", *[label if patient != 1 else "NORMAL"] * 3, "NORMAL"]
        np.save(tmp_path / f"{patient}.npy", [draw_phantom(name, rng) for name in shown])
        lines.append(f"{patient}.npy,{label},{patient}")
    (data := tmp_path / "eyes.csv").write_text("\n".join(lines))
    eyes = octkeras.evaluate(run, data, tmp_path / "report").metrics["eyes"]
    assert 8 < eyes["sensitivity"]["count"] < eyes["sensitivity"]["total"] == 12

    with pytest.raises(OctkerasError, match="at least 19 patients with a diseased eye"):
        octkeras.calibrate(run, data, tmp_path / "run", coverage=0.95)
    outcome = octkeras.calibrate(run, data, tmp_path / "run", coverage=0.9)
    assert "At most 10% of diseased eyes" in outcome.summary()
    [missed] = octkeras.load(outcome.path).rows(tmp_path / "1.npy", by="eye")
    assert missed["decision"] == "refer"
