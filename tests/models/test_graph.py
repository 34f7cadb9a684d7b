import keras
import numpy as np
import pytest
from keras import layers

from octkeras.contract import OctkerasError
from octkeras.models.graph import cut, join


def nested_rgb_model(activation=None):
    base = keras.Sequential(
        [keras.Input((16, 16, 3)), layers.Conv2D(4, 3, name="early"), layers.Conv2D(5, 3, 2)],
        name="base",
    )
    image = keras.Input((16, 16, 3))
    x = layers.GlobalAveragePooling2D(name="pool")(base(image))
    return keras.Model(image, layers.Dense(3, activation, name="out")(x))


NAMES = {"features": "base", "embedding": "pool", "logits": "out"}


def test_a_nested_rgb_model_is_cut_and_joined_without_changing_its_logits():
    model, grey = nested_rgb_model(), np.random.default_rng(0).random((2, 16, 16, 1))
    expected = model(grey.repeat(3, -1))
    trunk, head = cut(model, pooled=["early"], **NAMES)
    assert trunk(grey)["pooled_0"].shape == (2, 4)
    np.testing.assert_allclose(head(trunk(grey)["features"])["logits"], expected, atol=1e-6)
    np.testing.assert_allclose(join(trunk, head)(grey), expected, atol=1e-6)


def test_probabilities_are_not_taken_for_logits():
    with pytest.raises(OctkerasError, match="ends in a softmax"):
        cut(nested_rgb_model("softmax"), **NAMES)


def test_a_wrong_name_lists_the_layers():
    with pytest.raises(OctkerasError, match=r"no layer 'features'.*early"):
        cut(nested_rgb_model())
