import pytest

from octkeras.contract import OctkerasError
from octkeras.runs.settings import Settings
from octkeras.runs.workspace import staged


def test_text_from_the_command_line_becomes_typed_values():
    found = Settings.of("hybrid", epochs="3", xla="False", weights="None", always_refer="CNV,DME")
    assert (found.epochs, found.xla, found.weights) == (3, False, None)
    assert found.always_refer == ("CNV", "DME")
    assert found.gamma == 1.36


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epoch": 3}, "Did you mean epochs"),
        ({"epochs": "2.5"}, "epochs must be a whole number from 0, not '2.5'"),
        ({"coverage": 99}, "between 0 and 1, such as 0.95, not 99"),
        ({"coverage": "nan"}, "coverage must be"),
        ({"split_by": "eye"}, "one of patient, image, not 'eye'"),
        ({"class_weights": "maybe"}, "true or false"),
    ],
)
def test_a_bad_setting_names_what_is_allowed(changes, message):
    with pytest.raises(OctkerasError, match=message):
        Settings.of("davisnet", **changes)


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
