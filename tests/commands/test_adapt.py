import inspect
import json
import logging

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import octkeras
from octkeras import OctkerasError
from octkeras.data.phantoms import CLASSES, write_phantoms
from octkeras.models.inference import dtype_policy

INPUT = (64, 64, 3)


@pytest.fixture(scope="module")
def roles(examples):
    parts = np.split(np.arange(64), [32, 44])
    return dict(zip(("train", "validation", "calibration"), map(examples.take, parts), strict=True))


def network(*head, scale=True):
    keras.utils.set_random_seed(0)
    base = keras.Sequential(
        [layers.Conv2D(8, 5, 4, activation="relu"), layers.Conv2D(24, 3, 3, name="last")]
    )
    first = [layers.RandomFlip("horizontal"), layers.Rescaling(1 / 255)] * scale
    return keras.Sequential([keras.Input(INPUT), *first, base, *head])


def exported(verdict, folder, scans):
    return octkeras.load(octkeras.export(verdict, folder / "model.onnx").path).graph(scans)


def grad_cam(model, scans, layer):
    """By autodiff, on a Sequential that ends in logits."""
    x = tf.constant(scans.repeat(3, -1), tf.float32)
    with tf.GradientTape() as tape:
        for step in model.layers:
            x = step(x, training=False)
            if step is model.layers[layer]:
                tape.watch(maps := x)
        best = tf.reduce_max(x, axis=1)
    heat = np.einsum("nhwc,nc->nhw", maps, tape.gradient(best, maps).numpy().mean((1, 2))).clip(0)
    return heat / heat.max((1, 2), keepdims=True).clip(1e-30)


def every_activation():
    names = [n for n, f in inspect.getmembers(keras.activations, inspect.isfunction)]
    names = sorted(set(names) - {"get", "serialize", "deserialize", "threshold", "glu"})
    x = keras.Input((24,))
    branches = [layers.Activation(name)(layers.Dense(4)(x)) for name in names]
    branches += [keras.activations.threshold(x, 0.1, 0.0), layers.LeakyReLU()(x), layers.PReLU()(x)]
    branches.append(keras.ops.glu(x))  # as a layer, Keras gives it the wrong shape
    return keras.Model(x, layers.concatenate(branches))


HEADS = {
    "every activation": lambda: [layers.GlobalAveragePooling2D(), every_activation()],
    "max pool": lambda: [layers.GlobalMaxPooling2D(), layers.Dense(8, "gelu")],
    "pool and flatten": lambda: [layers.MaxPooling2D(), layers.Flatten(), layers.Dense(8, "relu6")],
    "grouped convolution": lambda: [layers.Conv2D(8, 3, groups=4), layers.Flatten()],
}


@pytest.mark.parametrize("head", HEADS)
def test_any_head_exports_with_the_heatmap_of_autodiff(head, roles, examples, tmp_path):
    model, scans = network(*HEADS[head](), layers.Dense(4)), examples.pixels[:6]
    found = exported(octkeras.adapt(model, **roles, features="last"), tmp_path, scans)
    np.testing.assert_allclose(
        found["logits"], model(scans.repeat(3, -1), training=False), atol=1e-4
    )
    assert found["heatmap"].max() == pytest.approx(1)
    gaps = np.abs(found["heatmap"] - grad_cam(model, scans, 2)).max(axis=(1, 2))
    assert np.sort(gaps)[-2] < 0.01 < 0.15 > gaps.max()  # a step may cross a ReLU's corner


def test_a_mixed_precision_softmax_model_needs_no_names(roles, examples, tmp_path, caplog):
    with dtype_policy("mixed_bfloat16"):
        model = network(layers.Flatten(), layers.Dense(4), layers.Softmax(dtype="float32"))
    with caplog.at_level(logging.INFO, "octkeras"):
        verdict = octkeras.adapt(model, **roles)
    assert "at last, a map of 5 x 5 x 24" in caplog.text
    verdict.save(tmp_path / "model.keras")
    assert octkeras.load(tmp_path / "model.keras").metadata.mc_samples == 0
    found = exported(tmp_path / "model.keras", tmp_path, scans := examples.pixels[:6])
    np.testing.assert_allclose(
        tf.nn.softmax(found["logits"]), model(scans.repeat(3, -1), training=False), atol=0.02
    )
    assert model.layers[-2].compute_dtype == "bfloat16"


def test_cam_sees_through_a_saturated_softmax(examples):
    model = network(layers.GlobalAveragePooling2D(), layers.Dense(4, "softmax"))
    model.layers[-1].kernel.assign(1e5 * model.layers[-1].kernel)
    assert np.asarray(model(examples.pixels[:2].repeat(3, -1))).max(1).tolist() == [1, 1]
    assert octkeras.cam(model, examples.pixels[:2]).max((1, 2)).tolist() == [1, 1]


def test_a_model_that_expects_scaled_images_is_noticed(roles, examples, tmp_path):
    model = network(
        layers.Flatten(), layers.Dense(32, "tanh"), layers.Dense(4, "softmax"), scale=False
    )
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    images = examples.pixels.repeat(3, -1) / 127.5 - 1
    model.fit(images, examples.labels, epochs=60, verbose=0)
    with pytest.raises(OctkerasError, match=r"seems to expect scaled.*1 / 127.5"):
        octkeras.adapt(model, **roles)
    scaling = keras.applications.mobilenet.preprocess_input
    octkeras.adapt(model, **roles, scaling=scaling).save(tmp_path / "model.keras")
    found = exported(tmp_path / "model.keras", tmp_path, examples.pixels)
    assert (found["logits"].argmax(1) == np.argmax(model(images), 1)).all()


def test_paths_and_data_sets_serve_as_scans(tmp_path):
    data = write_phantoms(tmp_path / "data", patients=24, scans_per_patient=1)
    dataset = keras.utils.image_dataset_from_directory(data, image_size=(64, 64), verbose=False)
    model = network(layers.Flatten(), layers.Dropout(0.2), layers.Dense(4))
    verdict = octkeras.adapt(model, train=data, validation=dataset, calibration=dataset)
    metadata = verdict.get_layer("tail").metadata
    assert (metadata.classes, metadata.split_by, metadata.mc_samples) == (CLASSES, "image", 50)
    with pytest.raises(OctkerasError, match="are of one patient"):
        octkeras.adapt(model, train=data, validation=data, calibration=dataset)
    with pytest.raises(OctkerasError, match="no images of 0-255"):
        octkeras.adapt(
            model,
            train=data,
            validation=dataset.map(lambda x, y: (x / 255, y)),
            calibration=dataset,
        )


def test_a_verdict_never_augments_its_scans(roles, examples, tmp_path):
    model, scans = network(layers.Flatten(), layers.Dense(4)), examples.pixels[:16]
    verdict, expected = octkeras.adapt(model, **roles), model(scans.repeat(3, -1), training=False)
    verdict.save(tmp_path / "model.keras")
    out = octkeras.export(verdict, tmp_path / "1", format="saved-model").path
    served = tf.saved_model.load(out).signatures["serving_default"](scan=scans)
    for found in (verdict(scans), keras.saving.load_model(tmp_path / "model.keras")(scans), served):
        np.testing.assert_allclose(found["logits"], expected, atol=1e-4)
    np.testing.assert_allclose(
        octkeras.cam(verdict, scans), octkeras.cam(verdict, scans), atol=1e-5
    )


def test_a_saved_model_serves_the_verdict(run, examples, tmp_path):
    out = octkeras.export(run, tmp_path / "1", format="saved-model").path
    found = tf.saved_model.load(out).signatures["serving_default"](scan=examples.pixels[:8])
    expected = octkeras.load(run).graph(examples.pixels[:8])
    assert found.keys() == expected.keys()
    assert found["decision"].numpy().tolist() == expected["decision"].tolist()
    assert json.loads((out / "assets.extra/octkeras.json").read_text())["classes"] == list(CLASSES)
