import json

import numpy as np
import pytest
import xgboost
from PIL import Image

import octkeras
from octkeras.reliability.verdict import classifier_of, load_verdict


@pytest.fixture(scope="module")
def hybrid(tiny_hybrid_backbone, clinic, tmp_path_factory):
    settings = {"backbone": "efficientnetv2-b0", "weights": None, "size": 64, "policy": "float32"}
    settings |= {"warmup_epochs": 0, "epochs": 1, "transformer_blocks": 1, "trees": 10}
    out = tmp_path_factory.mktemp("hybrid") / "run"
    return octkeras.train(clinic, out, recipe="hybrid", coverage=0.9, **settings).path


@pytest.mark.parametrize("file", ["model.onnx", "model.keras"])
def test_saved_models_hold_the_boosters_own_margins(hybrid, examples, file):
    outputs = octkeras.load(hybrid / file).graph(examples.pixels)
    booster = xgboost.Booster(model_file=hybrid / "booster.ubj")
    expected = booster.predict(xgboost.DMatrix(outputs["embedding"]), output_margin=True)
    assert expected.std(axis=0).min() > 0.01
    np.testing.assert_allclose(outputs["logits"], expected, atol=1e-5)
    assert outputs["mc_std"].min() > 0


def test_backbone_statistics_did_not_move(hybrid):
    network = classifier_of(load_verdict(hybrid / "model.keras"))
    assert not network.get_layer("top_bn").moving_mean.numpy().any()


def test_report_and_explanations_say_which_head_they_explain(hybrid, clinic, tmp_path):
    assert "mcnemar" in json.dumps(json.loads((hybrid / "metrics.json").read_text())).lower()
    rows = octkeras.load(hybrid).predict(clinic / "DME").query("decision != 'reject'")
    octkeras.explain(hybrid, list(rows["path"][:2]), tmp_path)
    for page in (hybrid / "report.html", tmp_path / "index.html"):
        assert "Trees have no gradient" in page.read_text()
        assert "SHAP" in page.read_text()
    [sheet] = tmp_path.glob("00000-*transformer1_attention.png")
    assert Image.open(sheet).size == (8 * 148, 2 * 148)  # sixteen heads
