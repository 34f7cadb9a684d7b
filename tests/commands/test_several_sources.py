"""One run on two sources, with a partial label and a spare class."""

import shutil

import numpy as np
import pytest
from PIL import Image

import octkeras
from octkeras.data.listing import list_dataset
from octkeras.data.phantoms import draw_phantom
from octkeras.data.restyling import restyle


@pytest.fixture(scope="module")
def outcome(phantoms, clinic, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for path in list_dataset(shutil.copytree(clinic, folder / "pale"))["path"]:
        Image.open(path).point(lambda grey: 40 + 0.7 * grey).save(path)
    (folder / "data.toml").write_text(
        f"[sources.plain]\npath = '{phantoms}'\n[sources.pale]\npath = 'pale'\n"
        "labels = { CNV = ['CNV', 'DRUSEN'] }\n"
    )
    settings = tiny | {"spare_classes": "DME", "epochs": 30}
    return octkeras.train(folder / "data.toml", folder / "run", **settings)


def test_the_report_is_by_source_and_a_partial_label_is_right_as_either_class(outcome):
    assert outcome.metadata.classes == ("CNV", "DRUSEN", "NORMAL")
    assert (
        list(outcome.metrics["by_source"])
        == list(outcome.metadata.fitted.sources)
        == ["pale", "plain"]
    )
    assert outcome.metrics["data"]["partial"] == ["CNV|DRUSEN"]
    assert outcome.metrics["classification"]["confusion"]["CNV|DRUSEN"][2] == 0
    assert outcome.metrics["by_source"]["pale"]["accuracy"]["value"] > 0.6
    assert "coverage leaves out DME" in outcome.summary()


@pytest.mark.parametrize("file", ["model.onnx", "model.keras"])
def test_the_three_questions_are_answered_apart(outcome, file):
    rng, model = np.random.default_rng(5), octkeras.load(outcome.path / file)

    def rows(label, change=lambda scans: scans, count=20):
        return model.predict(change(np.stack([draw_phantom(label, rng) for _ in range(count)])))

    upside_down = rows("NORMAL", lambda scans: scans[:, ::-1])["decision"]
    assert "trust" not in set(upside_down)
    assert (upside_down == "reject").mean() > 0.5  # at 64 px, blur and restyling overlap
    assert rows("DME", count=200)["reason"].str.contains("does not know").mean() > 0.7
    other = rows("NORMAL", lambda scans: np.stack([restyle(scan, rng) for scan in scans]))
    assert (~other["familiar"] & (other["decision"] != "reject")).mean() > 0.4
