"""A command replaces only what it wrote itself."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import octkeras
from octkeras import OctkerasError
from octkeras.cli import main


@pytest.fixture
def scans(clinic):
    return sorted((clinic / "CNV").iterdir())[:6]


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("predict", "config.json"),
        ("export", "mine.onnx"),
        ("explain", "index.html"),
        ("evaluate", "report.html"),
        ("evaluate", "metrics.json"),
    ],
)
def test_a_users_own_file_is_kept(run, clinic, tmp_path, command, name):
    (tmp_path / name).write_text("mine")
    out = tmp_path / name if command in ("predict", "export") else tmp_path
    with pytest.raises(OctkerasError, match=f"{name} exists, and there is no record"):
        getattr(octkeras, command)(run, *[clinic] * (command != "export"), out)
    assert everything(tmp_path) == {tmp_path / name: b"mine"}


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "".join(f"grade,{line}" for line in text.splitlines(keepends=True)),
        lambda text: text.replace(",0,CNV,", ",0,DME,", 1),
    ],
    ids=["a first column", "one label"],
)
def test_verdicts_are_replaced_until_a_grader_edits_them(run, scans, tmp_path, edit):
    (out := tmp_path / "verdicts.csv").touch()
    for count in (2, 6):
        octkeras.predict(run, scans[:count], out)
        assert len(out.read_text().splitlines()) == count + 1
    out.write_text(graded := edit(out.read_text()))
    with pytest.raises(OctkerasError, match="was changed after this command wrote it"):
        octkeras.predict(run, scans, out)
    assert out.read_text() == graded


@pytest.mark.parametrize(("command", "out"), [("predict", "verdicts.csv"), ("explain", "shown")])
def test_mistyped_scans_leave_yesterdays_results(run, scans, tmp_path, command, out):
    options = {"internals": False} if command == "explain" else {}
    getattr(octkeras, command)(run, scans, tmp_path / out, **options)
    (tmp_path / "empty").mkdir()
    before = everything(tmp_path)
    for wrong in (tmp_path / "scnas", [scans[0], tmp_path / "scnas"], tmp_path / "empty", []):
        with pytest.raises(OctkerasError, match=r"no file or folder|No scan could be read"):
            getattr(octkeras, command)(run, wrong, tmp_path / out, **options)
    assert everything(tmp_path) == before


def test_rewriting_keeps_a_files_mode_and_a_link(run, scans, tmp_path):
    real, link = tmp_path / "private/verdicts.csv", tmp_path / "latest.csv"
    real.parent.mkdir()
    link.symlink_to(real)
    octkeras.predict(run, scans[:1], link)
    real.chmod(0o600)
    octkeras.predict(run, scans[:2], real)
    octkeras.predict(run, scans, link)
    assert link.is_symlink()
    assert (real.stat().st_mode & 0o777, len(real.read_text().splitlines())) == (0o600, 7)


def test_what_a_killed_predict_left_goes_with_the_next_command(run, scans, tmp_path):
    program = """if True:
        import os, signal, sys, octkeras
        def scans():
            yield from [sys.argv[2]] * 200
            os.kill(os.getpid(), signal.SIGKILL)
        octkeras.predict(sys.argv[1], scans(), "monday.csv")
    """
    killed = subprocess.run([sys.executable, "-c", program, run, scans[0]], cwd=tmp_path)
    assert killed.returncode == -signal.SIGKILL
    assert list(tmp_path.glob(".*/.*.csv"))
    octkeras.predict(run, scans[1], tmp_path / "tuesday.csv")
    assert {path.name for path in tmp_path.iterdir()} == {"tuesday.csv", ".tuesday.csv.octkeras"}


def test_a_second_explain_leaves_no_picture_of_the_firsts_patients(run, scans, tmp_path):
    (tmp_path / "00000-mine.png").write_bytes(b"mine")
    octkeras.explain(run, scans[:3], tmp_path, internals=False)
    first = set(tmp_path.glob("*CNV*.png"))
    octkeras.explain(run, scans[3:], tmp_path, internals=False)
    assert first
    assert not any(path.exists() for path in first)
    assert (tmp_path / "00000-mine.png").read_bytes() == b"mine"


def test_calibrating_a_run_in_place_keeps_the_scans_in_its_folder(run, clinic, tmp_path):
    own = shutil.copytree(run, tmp_path / "run")
    before = everything(data := shutil.copytree(clinic, own / "clinic"))
    octkeras.calibrate(own, data, own, overwrite=True)
    assert everything(data) == before
    assert octkeras.load(own).metadata.fitted.patients == 84
    assert not (own / "report.html").exists()  # it described the earlier thresholds


def test_a_damaged_history_costs_a_report_only_its_curves(run, clinic, tmp_path):
    (shutil.copytree(run, tmp_path / "run") / "history.csv").write_bytes(b"")
    outcome = octkeras.evaluate(tmp_path / "run", clinic, tmp_path / "out", faithfulness=0)
    assert any("history.csv" in line for line in outcome.metrics["omitted"])


COMMANDS = [
    "predict RUN DATA --out OUT/v.csv",
    "export RUN --out OUT/m.onnx",
    "explain RUN DATA --out OUT",
    "evaluate RUN DATA --out OUT",
    "calibrate RUN DATA --out OUT",
    "train DATA --out OUT",
    "demo --out OUT",
]


def words(line, **paths):
    for name, path in paths.items():
        line = line.replace(name, str(path))
    return line.split()


@pytest.mark.parametrize("line", COMMANDS)
def test_an_out_that_links_to_itself_is_a_plain_error(run, clinic, tmp_path, capsys, line):
    (tmp_path / "out").symlink_to("out")
    assert main(words(line, RUN=run, DATA=clinic, OUT=tmp_path / "out")) == 2
    assert "Too many levels of symbolic links" in capsys.readouterr().err


@pytest.mark.parametrize("line", [*COMMANDS, "predict OUT DATA", "predict OUT/model.onnx DATA"])
def test_a_locked_folder_is_a_plain_error(run, clinic, capsys, line):
    [getattr(octkeras, name) for name in octkeras.__all__]  # the other user may not read them
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "out").mkdir(0)
        Path(folder, "run").mkdir()
        for path in run.glob("*.*"):
            shutil.copyfile(path, Path(folder, "run", path.name))
        user = os.geteuid()
        os.seteuid(user or 65534)  # nothing is locked to root
        try:
            status = main(words(line, RUN=f"{folder}/run", DATA=clinic, OUT=f"{folder}/out"))
        finally:
            os.seteuid(user)
    assert status == 2
    assert "Permission denied" in (message := capsys.readouterr().err)
    assert f"{folder}/out" in message
