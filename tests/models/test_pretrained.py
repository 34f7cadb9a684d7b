"""Converted weights against timm's own numbers, which record_timm.py wrote."""

import hashlib
import json
from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import pytest
from safetensors.numpy import save_file

import octkeras
from octkeras.models import efficientnet, pretrained

REFERENCE = json.loads(Path(__file__).with_name("timm_reference.json").read_text())
BUILDERS = {
    "vgg16.tv_in1k": (octkeras.build_baseline, "vgg16"),
    "resnet50.a1_in1k": (octkeras.build_baseline, "resnet50"),
    "tf_efficientnetv2_b0.in1k": (octkeras.build_hybrid, "efficientnetv2-b0"),
    "tf_efficientnetv2_s.in21k_ft_in1k": (octkeras.build_hybrid, "efficientnetv2-s"),
}


def download(name):
    try:
        return pretrained._download(f"timm/{name}")
    except octkeras.OctkerasError:
        pytest.skip(f"timm/{name} cannot be downloaded")


def assert_features(model, name):
    rows, columns = np.mgrid[:96, :96]
    scan = ((rows * 7 + columns**2 // 5) % 256)[None, ..., None]
    features = keras.Model(model.input, model.get_layer("features").output)(scan).numpy()
    np.testing.assert_allclose(features.reshape(72, -1).sum(-1), REFERENCE[name], 1e-3, atol=5e-3)


@pytest.mark.parametrize("name", BUILDERS)
def test_features_equal_timm(name):
    build, backbone = BUILDERS[name]
    assert_features(build(backbone=backbone, weights=download(name), size=96), name)


@pytest.mark.parametrize(
    ("build", "name"),
    [(octkeras.build_davisnet, "vgg16.tv_in1k"), (octkeras.build_compact, "resnet18.tv_in1k")],
)
def test_with_its_attention_taken_out_a_cbam_network_equals_timm(build, name, monkeypatch):
    download(name)
    monkeypatch.setattr(octkeras.CBAM, "call", lambda self, features: features)
    assert_features(build(size=96), name)


def test_large_backbone_asks_for_exactly_timms_names_and_shapes():
    expected, variant = (
        REFERENCE["tf_efficientnetv2_l.in21k"],
        efficientnet.VARIANTS["efficientnetv2-l"],
    )
    with keras.StatelessScope(initialize_variables=False):  # shapes alone, without 470 MB of noise
        network = variant.build(include_top=False, include_preprocessing=False, weights=None)
    lines = []
    for name, module in efficientnet.timm_names(network).items():
        layer = network.get_layer(name)
        for variable in layer.weights:
            shape = tuple(variable.shape)
            if len(shape) == 4:
                axes = pretrained.to_keras_layout(np.empty((0, 1, 2, 3)), layer).shape
                shape = tuple(shape[axes.index(axis)] for axis in range(4))
            lines.append(f"{module}.{pretrained.timm_name(variable)} {shape}")
    assert len(lines) == len(network.weights) == expected["tensors"]
    assert hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest() == expected["sha256"]
    assert {key: list(value) for key, value in variant.scaling.items()} == {
        key: expected[key] for key in ("mean", "std")
    }


def test_weights_that_cannot_be_had_are_an_error(monkeypatch, tmp_path):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    with pytest.raises(octkeras.OctkerasError, match=r"could not be downloaded.*weights=PATH"):
        octkeras.build_davisnet(width=0.125)
    save_file({"features.0.weight": np.zeros(3, "float32")}, tmp_path / "other.safetensors")
    for name in ("other.safetensors", "absent.safetensors"):
        with pytest.raises(octkeras.OctkerasError, match=f"{name} does not hold the weights"):
            octkeras.build_davisnet(width=0.125, weights=tmp_path / name)
