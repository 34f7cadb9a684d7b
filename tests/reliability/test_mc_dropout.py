import keras
import numpy as np
from keras import layers
from scipy import special, stats

from octkeras.layers import MCDropout

X = np.random.default_rng(0).normal(size=(5, 6)).astype("float32")


def network():
    """Two dropouts, a BatchNorm, and a skip connection that passes the first dropout by."""
    keras.utils.set_random_seed(0)
    inputs = keras.Input((6,))
    x = layers.BatchNormalization(name="norm")(layers.Dense(8, name="first")(inputs))
    x = x + layers.Dropout(0.3, name="one")(layers.Dense(8, "relu", name="branch")(x))
    return keras.Model(inputs, layers.Dense(3, name="last")(layers.Dropout(0.5, name="two")(x)))


def test_one_pass_equals_full_passes_with_the_same_masks():
    model = network()
    layer, get = MCDropout(model, samples=30), model.get_layer
    masks = [layer.sampler.get_layer(name).masks.numpy() for name in ("one", "two")]
    passes = []
    for one, two in zip(*masks, strict=True):
        x = get("norm")(get("first")(X), training=False).numpy()
        x = x + get("branch")(x).numpy() * one / 0.7
        passes.append(special.softmax(get("last")(x * two / 0.5).numpy(), axis=1))
    passes = np.array(passes)

    found, entropy = layer(X, training=True), stats.entropy(passes.mean(0), axis=1)
    expected = {
        "entropy": entropy,
        "mutual_information": entropy - stats.entropy(passes, axis=2).mean(0),
        "variation_ratio": 1 - stats.mode(passes.argmax(2)).count / 30,
        "mc_std": passes.std(0).max(1),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-5, err_msg=name)
    assert expected["mutual_information"].min() > 0.01


def test_masks_drop_at_each_layers_own_rate():
    sampler = MCDropout(network(), samples=2000).sampler
    rates = [1 - sampler.get_layer(name).masks.numpy().mean() for name in ("one", "two")]
    np.testing.assert_allclose(rates, [0.3, 0.5], atol=0.015)


def test_what_precedes_dropout_runs_once_a_scan():
    seen = []
    spy = layers.Lambda(lambda x: seen.append(x.shape[0]) or x, output_shape=(6,))
    model = keras.Sequential([keras.Input((6,)), spy, layers.Dropout(0.5), layers.Dense(2)])
    MCDropout(model, samples=50)(X)
    assert seen == [len(X)]


def test_a_model_without_dropout_has_no_spread():
    found = MCDropout(keras.Sequential([keras.Input((6,)), layers.Dense(2)]), samples=4)(X)
    np.testing.assert_allclose(found["mc_std"], 0, atol=1e-6)
    assert found["entropy"].shape == (5,)
