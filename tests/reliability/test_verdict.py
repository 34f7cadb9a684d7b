import json
import subprocess
import sys

import keras
import numpy as np
import pytest
from keras import layers

import octkeras
from octkeras.contract import OUTPUTS

NAMES = {"features": "last", "embedding": "hidden", "logits": "scores", "reject_on": ["first"]}


def own_model():
    return keras.Sequential(
        [
            keras.Input((64, 64, 3)),
            layers.Normalization(mean=100.0, variance=2500.0, axis=None),
            layers.Conv2D(6, 3, 4, activation="relu", name="first"),
            layers.Conv2D(8, 3, 2, activation="relu", name="last"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(8, "tanh", name="hidden"),
            layers.Dropout(0.3),
            layers.Dense(4, name="scores"),
        ]
    )


def groups(examples):
    rows = np.split(np.arange(64), [24, 40])
    return dict(zip(("train", "validation", "calibration"), map(examples.take, rows), strict=True))


def adapt(model, roles):
    return octkeras.adapt(model, **roles, rules=octkeras.Rules(coverage=0.9), **NAMES)


def test_a_users_own_model_gets_a_verdict_that_exports(examples, tmp_path):
    model = own_model()
    for dense in map(model.get_layer, ("hidden", "scores")):
        dense.kernel.assign(abs(dense.kernel) / 4)  # a faint heatmap would magnify its rounding
    verdict = adapt(model, groups(examples))
    found = verdict(examples.pixels)
    assert set(found) == set(OUTPUTS)
    np.testing.assert_allclose(found["logits"], model(examples.pixels.repeat(3, -1)), atol=1e-5)
    verdict.save(tmp_path / "own.keras")
    octkeras.export(tmp_path / "own.keras", tmp_path / "own.onnx")
    exported = octkeras.load(tmp_path / "own.onnx").graph(examples.pixels)
    np.testing.assert_allclose(exported["heatmap"], found["heatmap"], atol=1e-3)


def test_a_patient_in_two_roles_is_refused(examples):
    roles = groups(examples)
    with pytest.raises(octkeras.OctkerasError, match="both train and calibration"):
        adapt(own_model(), roles | {"calibration": roles["train"]})


def test_a_saved_verdict_gives_the_same_answers_in_a_new_process(run, examples, tmp_path):
    np.save(tmp_path / "scans.npy", examples.pixels[:4])
    script = (
        "import sys, json, numpy, octkeras.layers, keras;"
        "found = keras.saving.load_model(sys.argv[1])(numpy.load(sys.argv[2]));"
        "print(json.dumps({name: x.numpy().tolist() for name, x in found.items()}))"
    )
    command = [sys.executable, "-c", script, run / "model.keras", tmp_path / "scans.npy"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    for name, expected in octkeras.load(run).graph(examples.pixels[:4]).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-3, err_msg=name)


def test_a_bare_network_is_not_taken_for_a_verdict(tmp_path):
    own_model().save(tmp_path / "bare.keras")
    with pytest.raises(octkeras.OctkerasError, match=r"bare\.keras.*without reliability layers"):
        octkeras.load(tmp_path / "bare.keras")


def test_tolerant_rejection_minds_a_darker_copy_less(examples):
    def growth(tolerant):
        keras.utils.set_random_seed(0)
        rules = octkeras.Rules(coverage=0.9, tolerant_rejection=tolerant)
        verdict = octkeras.adapt(own_model(), **groups(examples), rules=rules, **NAMES)
        scans = examples.pixels[24:]
        darker, same = (verdict(x)["ood_score"] for x in ((0.8 * scans).astype("uint8"), scans))
        return np.mean(darker) / np.mean(same)

    assert growth(True) < growth(False)
