"""Every recipe, tiny, through its own command line."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import octkeras
from octkeras.data.phantoms import write_phantoms
from octkeras.models import davisnet
from octkeras.training import fit

RECIPES = Path(__file__).parents[1] / "recipes"
QUICK = "weights=none size=32 epochs=1 warmup_epochs=0 policy=float32 test_share=0.2"
HYBRID = f"{QUICK} backbone=efficientnetv2-b0 transformer_blocks=1 trees=5"


@pytest.fixture(scope="module")
def data(tmp_path_factory, tiny_hybrid_backbone):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(davisnet, "_FILTERS", dict.fromkeys(range(1, 6), 8))
        yield write_phantoms(tmp_path_factory.mktemp("recipes"), patients=80)


@pytest.fixture
def recipe(data, tmp_path, monkeypatch):
    def call(name, words):
        monkeypatch.setattr(sys, "argv", [name, str(data), "--out", str(tmp_path), *words.split()])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(RECIPES / f"{name}.py"), run_name="__main__")
        return stop.value.code

    def twice(name, words, table):
        """The table that a recipe writes, which it must write again without fitting anything."""
        assert call(name, words) == 0
        first = (tmp_path / f"{table}.csv").read_text()
        with monkeypatch.context() as patch:
            patch.setattr(fit, "fit", lambda *_: pytest.fail("finished work was done again"))
            assert call(name, words) == 0
            assert call(name, f"{words} weight_decay=0.5") == 2
        assert (tmp_path / f"{table}.csv").read_text() == first
        assert (tmp_path / f"{table}.png").read_bytes().startswith(b"\x89PNG")
        assert "| --: " in (tmp_path / f"{table}.md").read_text()
        return pd.read_csv(tmp_path / f"{table}.csv")

    return twice


def test_davisnet_as_published(recipe, tmp_path):
    table = recipe("davisnet", f"--as-published --set {QUICK} coverage=0.8", "table-13")
    assert table["scans"].tolist()[2] == 0  # that paper rejects nothing
    assert "image-level" in (tmp_path / "table-09.md").read_text()
    splits = pd.read_csv(tmp_path / "run/split.csv")["split"].value_counts()
    assert splits.to_dict() == {"train": 56, "validation": 12, "calibration": 7, "test": 5}


def test_hybrid(recipe, tmp_path):
    table = recipe("hybrid", f"--set {HYBRID} coverage=0.9", "scores")
    assert table["class"].tolist() == ["CNV", "DME", "DRUSEN", "NORMAL", "macro"]
    assert (table["recall from"] < table["recall to"]).all()
    assert (tmp_path / "fp16.onnx").stat().st_size < (tmp_path / "run/model.onnx").stat().st_size


def test_backbone_screening(recipe):
    table = recipe("backbone_screening", f"--backbones vgg16 --set {QUICK}", "backbones")
    assert not table["pretrained"].any()
    assert {"F1 DRUSEN", "ms a scan"} < set(table)


def test_enhancement_ablation(recipe):
    table = recipe("enhancement_ablation", f"--set {QUICK}", "enhancement")
    assert table["ECE"].nunique() == 4
    np.testing.assert_allclose(
        table["gain"][1:], table["accuracy"][1:] - table["accuracy"][0], atol=1e-12
    )


def test_cross_validation(recipe, tmp_path):
    table = recipe("cross_validation", f"--folds 2 --set {QUICK} validation_share=0.25", "folds")
    means = table.groupby(table["model"].str.split(",").str[0])["macro AUC"].mean()
    test = pd.read_csv(tmp_path / "paired-test.csv", index_col="measure").loc["macro AUC"]
    assert test["gain"] == pytest.approx(means["DAVis-Net"] - means["VGG16"])


def test_hybrid_ablation(recipe):
    table = recipe("hybrid_ablation", f"--set {HYBRID}", "ablation")
    assert table["ECE"].nunique() == 4
    np.testing.assert_allclose(table["gain"], table["accuracy"].diff(), atol=1e-12)
    assert table["accuracy"].between(table["accuracy from"], table["accuracy to"]).all()


def test_multi_seed(recipe):
    table = recipe("multi_seed", f"--seeds 2 --set {HYBRID} frozen_blocks=8", "seeds")
    assert table["ECE"].nunique() == 2
    assert table["McNemar p"].between(0, 1).all()


def test_tune_never_runs_a_test_scan(recipe, tmp_path):
    table = recipe("tune", f"--trials 3 --tree-trials 3 --set {HYBRID} frozen_blocks=8", "search")
    assert table["learning_rate"].nunique() == table["tree_subsample"].nunique() == 3
    assert not any("test" in key for key in np.load(tmp_path / "trials/search-0/result.npz"))


def test_foundation_baseline(recipe, tmp_path):
    sizes = {"image_size": 32, "patch_size": 16, "hidden_size": 8, "intermediate_size": 8}
    layers = {"num_hidden_layers": 1, "num_attention_heads": 2, "qkv_bias": True}
    rates = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "vit"} | sizes | layers | rates)
    )
    scaling = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(scaling))
    table = recipe("foundation_baseline", f"--vit {tmp_path} --set {QUICK}", "vit")
    assert table["variant"].tolist() == ["linear probe", "fine-tuned"]


def test_a_shipped_model_names_no_path_and_is_measured(data, clinic, tmp_path, monkeypatch, capsys):
    def call(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(RECIPES / f"{name}.py"), run_name="__main__")
        printed = capsys.readouterr()
        assert stop.value.code == 0, printed.err
        return [line.split(" | ") for line in printed.out.splitlines()]

    model = tmp_path / "shipped/kermany-davisnet"
    settings = [*QUICK.split(), "test_share=0", "calibration_share=0.5", "coverage=0.7"]
    places = ["--out", tmp_path, "--into", model.parent, "--name", model.name]
    call("ship", data, *places, "--set", *settings)
    kept = {"model.onnx", "model.keras", "settings.json", "hashes.txt"}
    assert {path.name for path in model.iterdir()} == kept
    assert str(data.parent) not in (model / "settings.json").read_text()

    rows = call("stress_test", model, clinic, "--foreign", data, "--other-scanner", clinic)
    trusted = (octkeras.load(model).predict(clinic)["decision"] == "trust").sum()
    assert rows[4][1] == "Trusted"
    assert rows[4][2].startswith(f"{trusted} of 120, ")


@pytest.mark.parametrize("name", ["MobileNet", "MobileNetV3Small"])
def test_a_keras_application_keeps_its_labels(name, capsys):
    assert runpy.run_path(str(RECIPES / "keras_applications.py"))["main"]([name]) == 0
    assert "24 of 24 labels agree, in 1 classes" not in capsys.readouterr().out
