import os
import shutil
from pathlib import Path

import pytest

from octkeras.contract import OctkerasError
from octkeras.runs.folder import is_run
from octkeras.runs.workspace import staged


def make_run(out, text, **options):
    with staged(out, **options) as folder:
        (folder / "settings.json").write_text(text)
        (folder / "model.onnx").touch()


def test_a_run_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path):
    make_run(tmp_path / "run", "old")
    with pytest.raises(OctkerasError, match="holds a run"):
        make_run(tmp_path / "run", "new")
    with pytest.raises(TypeError):
        make_run(tmp_path / "run", None, overwrite=True)
    assert (tmp_path / "run/settings.json").read_text() == "old"
    make_run(tmp_path / "run", "new", overwrite=True)
    assert (tmp_path / "run/settings.json").read_text() == "new"
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("name", ["thesis", "thesis.partial"])
def test_a_folder_of_other_files_is_never_replaced(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "draft.txt").touch()
    with pytest.raises(OctkerasError, match="thesis"):
        make_run(tmp_path / "thesis", "new", overwrite=True)
    assert (tmp_path / name / "draft.txt").exists()


def test_two_writers_cannot_share_a_run(tmp_path):
    with staged(tmp_path / "run") as folder:
        with pytest.raises(OctkerasError, match="Another process"):
            make_run(tmp_path / "run", "second")
        assert folder.is_dir()


def test_only_training_may_take_over_an_unfinished_training(tmp_path):
    def crash():
        with staged(tmp_path / "run", resumes=True) as folder:
            (folder / "checkpoint.npz").touch()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        crash()
    with pytest.raises(OctkerasError, match="unfinished training"):
        make_run(tmp_path / "run", "new", overwrite=True)
    assert (tmp_path / "run.partial/checkpoint.npz").exists()


def test_overwriting_a_run_keeps_what_others_put_in_its_folder(tmp_path):
    with staged(run := tmp_path / "run") as folder:
        for name in ("settings.json", "model.onnx", "report.html"):
            (folder / name).write_text("old")
    (run / "clinic").mkdir()
    for name in ("clinic/scan.png", "notes.txt"):
        (run / name).write_text("mine")
    make_run(run, "new", overwrite=True)
    found = {str(p.relative_to(run)): p.read_text() for p in run.rglob("[!.]*") if p.is_file()}
    kept = {"clinic/scan.png": "mine", "notes.txt": "mine"}
    assert found == kept | {"settings.json": "new", "model.onnx": ""}


def test_a_run_of_the_first_release_can_be_overwritten(tmp_path):
    run = shutil.copytree(Path(__file__).with_name("stored") / "0.1.0/hybrid", tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    make_run(run, "new", overwrite=True)
    assert {p.name for p in run.glob("[!.]*")} == {"settings.json", "model.onnx", "notes.txt"}


def test_a_runs_file_that_was_edited_is_not_replaced(tmp_path):
    make_run(tmp_path / "run", "old")
    (tmp_path / "run/settings.json").write_text("annotated")
    with pytest.raises(OctkerasError, match=r"settings\.json was changed"):
        make_run(tmp_path / "run", "new", overwrite=True)


def test_a_half_replaced_run_is_no_run_and_can_be_made_again(tmp_path, monkeypatch):
    make_run(run := tmp_path / "run", "old")
    move = shutil.move

    def dying(source, target):
        if source.name == "settings.json":
            raise KeyboardInterrupt
        move(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", dying)
        with pytest.raises(KeyboardInterrupt):
            make_run(run, "new", overwrite=True)
    assert not is_run(run)
    make_run(run, "new")
    assert (run / "settings.json").read_text() == "new"


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="it lists open files through /proc")
def test_nothing_is_moved_or_deleted_while_it_is_open_as_windows_requires(tmp_path, monkeypatch):
    touched = []

    def as_on_windows(action):
        def guarded(path, *args, **kwargs):
            opened = (link.resolve() for link in Path("/proc/self/fd").iterdir())
            assert not any(file.is_relative_to(path) for file in opened)
            touched.append(path)
            return action(path, *args, **kwargs)

        return guarded

    for module, name in ((os, "rename"), (os, "replace"), (shutil, "rmtree")):
        monkeypatch.setattr(module, name, as_on_windows(getattr(module, name)))
    make_run(tmp_path / "run", "old")
    make_run(tmp_path / "run", "new", overwrite=True)
    assert tmp_path / "run.partial" in touched
