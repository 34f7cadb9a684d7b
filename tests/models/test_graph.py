import keras
import numpy as np
import pytest
from keras import layers
from scipy import special

import octkeras
from octkeras.contract import OctkerasError
from octkeras.models.cutting import cut
from octkeras.models.graph import join
from octkeras.models.tracing import trace


def nested_rgb_model(activation=None):
    base = keras.Sequential(
        [keras.Input((16, 16, 3)), layers.Conv2D(4, 3, name="early"), layers.Conv2D(5, 3, 2)],
        name="base",
    )
    image = keras.Input((16, 16, 3))
    x = layers.GlobalAveragePooling2D(name="pool")(base(image))
    return keras.Model(image, layers.Dense(3, activation, name="out")(x))


GREY = np.random.default_rng(0).random((2, 16, 16, 1))


def test_a_nested_rgb_model_is_cut_and_joined_without_changing_its_logits():
    model = nested_rgb_model()
    expected = model(GREY.repeat(3, -1))
    trunk, head = cut(trace(model), features="base", embedding="pool", pooled=["early"])
    assert trunk(GREY)["pooled_0"].shape == (2, 4)
    np.testing.assert_allclose(head(trunk(GREY)["features"])["logits"], expected, atol=1e-6)
    np.testing.assert_allclose(join(trunk, head)(GREY), expected, atol=1e-6)


def test_a_last_softmax_is_taken_off():
    model = nested_rgb_model("softmax")
    logits = trace(model).model()(GREY)
    np.testing.assert_allclose(special.softmax(logits, 1), model(GREY.repeat(3, -1)), atol=1e-6)
    assert model.get_layer("out").activation is keras.activations.softmax


def test_one_sigmoid_unit_becomes_two_classes():
    model = keras.Sequential(
        [
            keras.Input((16, 16, 1)),
            layers.Conv2D(2, 3),
            layers.Flatten(),
            layers.Dense(1, "sigmoid"),
        ]
    )
    second = special.softmax(trace(model).model()(GREY), 1)[:, 1:]
    np.testing.assert_allclose(second, model(GREY), atol=1e-6)


def test_the_cut_is_not_inside_a_residual_block_nor_after_dropout():
    image = keras.Input((16, 16, 1))
    x = layers.Conv2D(4, 3, name="fine")(image)
    x = layers.MaxPooling2D()(x)
    x = layers.Add(name="joined")([x, layers.Conv2D(4, 1)(x)])
    x = layers.Flatten()(layers.Dropout(0.1)(x))
    traced = trace(keras.Model(image, layers.Dense(2)(x)))
    assert (traced.last_map(), traced.middle_map("joined")) == ("joined", "fine")


def test_a_wrong_name_lists_the_layers():
    with pytest.raises(OctkerasError, match=r"no layer 'features'.*early"):
        cut(trace(nested_rgb_model()), features="features")


def test_a_maps_shift_follows_from_its_padding():
    """A ResNet's cell 0 of 16 pixels is centred on pixel 2, and not on 7.5."""
    options = {"weights": None, "size": 64}
    assert trace(octkeras.build_compact(**options)).shift("mid_features") == 5.5 / 16
    assert trace(octkeras.build_davisnet(width=1 / 16, **options)).shift("mid_features") == 0
