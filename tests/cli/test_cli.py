import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import octkeras
from octkeras.cli import main

COLUMNS = (
    "path frame label confidence p_CNV p_DME p_DRUSEN p_NORMAL prediction_set entropy "
    "mutual_information mc_std ood_score decision reason"
)


@pytest.fixture
def scans(clinic):
    return sorted((clinic / "DME").iterdir())[:3]


def test_a_bad_file_gets_an_error_row_and_the_rest_go_on(run, scans, tmp_path, capsys):
    (tmp_path / "cut.png").write_bytes(scans[0].read_bytes()[:500])
    Image.new("L", (80, 80), 255).save(tmp_path / "white.png")
    assert main(["predict", str(run), str(tmp_path), str(scans[0])]) == 1
    printed = capsys.readouterr()
    cut, white, good = csv.DictReader(io.StringIO(printed.out))
    assert (
        list(good)[: list(good).index("familiar")] == COLUMNS.split()
    )  # those of the first release
    assert (cut["decision"], cut["label"]) == ("error", "")
    assert (white["decision"], white["label"]) == ("reject", "")
    assert white["reason"].startswith("unlike the training scans (distance")
    assert sum(float(good[name]) for name in good if name.startswith("p_")) == pytest.approx(1)
    assert "cut.png" in printed.err


def test_nothing_readable_is_status_2(run, tmp_path, capsys):
    assert main(["predict", str(run), str(tmp_path / "absent.png")]) == 2
    assert main(["predict", str(tmp_path / "absent"), "."]) == 2
    assert "There is no model" in capsys.readouterr().err


def test_a_volume_and_an_array_give_their_scans_verdicts(run, scans, tmp_path):
    first, *rest = pages = [Image.open(path) for path in scans]
    first.save(tmp_path / "volume.tif", save_all=True, append_images=rest)
    model = octkeras.load(run)
    expected = model.predict(scans).drop(columns=["path", "frame", "series", "slice"])
    for source in (tmp_path / "volume.tif", np.stack(pages)):
        assert (
            model.predict(source)
            .drop(columns=["path", "frame", "series", "slice"])
            .equals(expected)
        )
    out = tmp_path / "volumes.json"
    assert main(["predict", str(run), str(tmp_path), "--by", "volume", "--out", str(out)]) == 0
    [row] = json.loads(out.read_text())
    assert (row["frames"], set(row["findings"].split("|"))) == (3, set(expected["label"].dropna()))


@pytest.mark.parametrize(
    "words",
    [
        "predict RUN DATA --out RUN/split.csv",
        "export RUN --out RUN/model.onnx",
        "evaluate RUN DATA --out RUN",
        "calibrate RUN DATA --out RUN",
        "train DATA --out RUN",
    ],
)
def test_no_command_overwrites_a_run_unasked(run, clinic, words, capsys):
    before = {path: path.stat().st_mtime_ns for path in run.iterdir()}
    words = [w.replace("RUN", str(run)).replace("DATA", str(clinic)) for w in words.split()]
    assert main(words) == 2
    assert "Choose another --out" in capsys.readouterr().err
    assert {path: path.stat().st_mtime_ns for path in run.iterdir()} == before


@pytest.mark.parametrize("words", ["--help", "audit DATA", "predict RUN DATA"])
def test_light_commands_never_import_tensorflow(run, clinic, words):
    words = [{"RUN": run, "DATA": clinic}.get(word, word) for word in words.split()]
    command = [sys.executable, "-X", "importtime", "-m", "octkeras", *words]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "octkeras.cli" in imported
    assert not {"tensorflow", "keras"} & set(imported)


@pytest.mark.parametrize(
    ("machine", "asked", "expected"),
    [("x86_64", {}, "1"), ("x86_64", {"TF_ENABLE_ONEDNN_OPTS": "0"}, "0"), ("aarch64", {}, None)],
)
def test_a_command_turns_onednn_on_unless_told_not_to(monkeypatch, scans, machine, asked, expected):
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr("os.environ", {**asked})
    main(["audit", str(scans[0].parents[1])])
    assert os.environ.get("TF_ENABLE_ONEDNN_OPTS") == expected


def test_demo_runs_the_real_path_without_log_noise(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    command = [sys.executable, "-m", "octkeras", "demo", "--out", tmp_path]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        check=True,
        env=environment | {"HF_HUB_OFFLINE": "1"},
    )
    own = (
        "Drawing",
        "Scans",
        "Training",
        "Cut",
        "fine-tune",
        "Calibrating",
        "Writing",
        "Exporting",
    )
    assert [line for line in done.stderr.splitlines() if not line.startswith(own)] == []
    assert done.stdout.splitlines()[-1].startswith("Next: octkeras train")
    rows = list(csv.DictReader((tmp_path / "verdicts.csv").read_text().splitlines()))
    assert sum(f"{row['label']}-" in row["path"] for row in rows if row["label"]) >= 16
    assert [row["decision"] for row in rows if "not-a-scan" in row["path"]] == ["reject"]
