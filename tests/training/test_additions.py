"""Training with a user's own network, callbacks, loss, settings file and teachers."""

import subprocess
import sys

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers

import octkeras
from octkeras import OctkerasError, Settings
from octkeras.training.fit import fit_network
from octkeras.training.losses import on_logits


def build(classes):
    return keras.Sequential(
        [
            keras.Input((48, 64, 3)),
            layers.Rescaling(1 / 255),
            layers.Conv2D(8, 5, 2, activation="relu"),
            layers.Conv2D(16, 3, 2, activation="relu"),
            layers.GlobalMaxPooling2D(),
            layers.Dropout(0.1),
            layers.Dense(classes, "softmax"),
        ]
    )


def test_a_users_network_loss_callbacks_and_settings_file(phantoms, tmp_path):
    (tmp_path / "settings.toml").write_text("epochs = 9\ntest_share = 0\nmc_samples = 7\n")
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.01 / (1 + epoch)),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.EarlyStopping("val_loss", min_delta=9, patience=2),
    ]
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.1)
    options = {"model": build, "callbacks": callbacks, "loss": loss}
    outcome = octkeras.train(
        phantoms, tmp_path / "run", config=tmp_path / "settings.toml", **options
    )
    log, history = pd.read_csv(tmp_path / "log.csv"), pd.read_csv(tmp_path / "run/history.csv")
    assert history["learning_rate"].tolist() == pytest.approx([0.01, 0.005, 0.01 / 3])
    assert log["val_accuracy"].tolist() == pytest.approx(history["val_accuracy"].tolist())
    assert (outcome.metadata.size, outcome.metadata.mc_samples) == ((48, 64), 7)


@pytest.mark.parametrize(
    "loss",
    ["sparse_categorical_crossentropy", keras.losses.CategoricalCrossentropy(from_logits=True)],
)
def test_a_keras_loss_gets_the_labels_and_scores_that_it_expects(loss):
    found = on_logits(loss, None)(np.float32([[0, 1]]), np.log(np.float32([[3, 1]])))
    assert float(found[0]) == pytest.approx(np.log(4))


def test_a_bad_settings_file_is_named(tmp_path):
    (tmp_path / "bad.toml").write_text("epoch = 3")
    with pytest.raises(OctkerasError, match=r"bad.toml.*Did you mean epochs"):
        octkeras.train("data", tmp_path / "run", config=tmp_path / "bad.toml")


def test_a_builder_takes_a_runs_weights_and_its_settings(run, examples):
    network = octkeras.build_davisnet(weights=run, auxiliary=False)
    expected = octkeras.load(run).graph(examples.pixels[:4])["logits"]
    np.testing.assert_allclose(network(examples.pixels[:4]), expected, atol=1e-3)


def test_a_compiled_model_reloads_in_a_new_process(examples, tmp_path):
    model = octkeras.build_davisnet(weights=None, width=1 / 16, size=64, auxiliary=False)
    model.compile(octkeras.make_optimizer(model), octkeras.FocalLoss())
    model.fit(examples.pixels[:8], examples.labels[:8], verbose=0)
    model.save(tmp_path / "model.keras")
    program = (
        "import keras, octkeras.layers; o = keras.saving.load_model('model.keras').optimizer;"
        "print(int(o.iterations), sorted(set(o._factors)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, check=True
    )
    assert done.stdout.strip() == b"1 [0.1, 1.0]"


def test_a_student_learns_from_its_teacher_where_the_labels_say_nothing(
    run, examples, tiny, tmp_path
):
    blind = octkeras.Examples.of(
        examples.pixels,
        labels=["|".join(examples.classes)] * 64,
        patients=range(64),
        classes=examples.classes,
    )
    settings = Settings(**tiny).replace(
        teachers=[str(run)], epochs=30, augmentation="none", monitor="last", patience=None
    )
    student, _ = fit_network(blind, blind.sample(4), settings, tmp_path)
    assert np.mean(np.argmax(student(examples.pixels)["main"], 1) == examples.labels) > 0.6


def test_small_epochs_train_the_same_weights_on_smaller_scans(examples, tiny, tmp_path):
    settings = Settings(**tiny).replace(epochs=3, small_epochs=3, monitor="last")
    _, history = fit_network(examples, examples.sample(4), settings, tmp_path)
    assert history[-1]["loss"] < history[0]["loss"]
    assert history[-1]["val_loss"] != history[0]["val_loss"]
