import keras
import numpy as np
import pytest
import tensorflow as tf
from tf_keras_vis.gradcam import Gradcam
from tf_keras_vis.gradcam_plus_plus import GradcamPlusPlus
from tf_keras_vis.scorecam import Scorecam
from tf_keras_vis.utils.scores import CategoricalScore

import octkeras
from octkeras.reliability.verdict import classifier_of, load_verdict

PEERS = {"grad-cam": Gradcam, "grad-cam++": GradcamPlusPlus, "score-cam": Scorecam}


@pytest.fixture(scope="module")
def network(run):
    return classifier_of(load_verdict(run / "model.keras"))


def to_peak(maps):
    return maps / np.maximum(np.max(maps, axis=(1, 2), keepdims=True), 1e-30)


@pytest.mark.parametrize("layer", ["cbam1", "block3_conv3"])
@pytest.mark.parametrize("method", PEERS)
def test_maps_equal_tf_keras_vis(network, examples, method, layer):
    scans, classes = examples.pixels[:4].astype("float32"), [0, 1, 2, 3]
    expected = PEERS[method](network, clone=False)(
        CategoricalScore(classes),
        scans,
        penultimate_layer=layer,
        seek_penultimate_conv_layer=False,
        expand_cam=False,
        normalize_cam=False,
    )
    found = octkeras.cam(network, scans, method=method, layer=layer, classes=classes)
    assert found.max() == 1
    gaps = np.sort(np.abs(found - to_peak(expected)).max(axis=(1, 2)))
    # Grad-CAM++ divides by sums that can be near 0, so rounding may move one scan's map.
    assert gaps[-2 if method == "grad-cam++" else -1] < 2e-3


def test_the_grad_cam_layer_equals_the_gradient_tape(run, network, examples):
    both = keras.Model(network.input, [network.get_layer("features").output, network.output])
    with tf.GradientTape() as tape:
        features, logits = both(examples.pixels.astype("float32"))
        best = tf.reduce_max(logits, axis=1)
    weights = tape.gradient(best, features).numpy().mean(axis=(1, 2), keepdims=True)
    expected = to_peak(np.maximum((features.numpy() * weights).sum(-1), 0))
    found = np.asarray(
        load_verdict(run / "model.keras")
        .get_layer("tail")
        .grad_cam(features, tf.one_hot(tf.argmax(logits, 1), 4))
    )
    assert found.std() > 0.1
    # A step that crosses a ReLU's corner measures a mixture of its two slopes.
    assert np.quantile(np.abs(found - expected).max(axis=(1, 2)), 0.9) < 0.02


@pytest.mark.parametrize("method", PEERS)
def test_maps_survive_a_saturated_softmax_and_change_with_random_weights(run, examples, method):
    network, scans = classifier_of(load_verdict(run / "model.keras")), examples.pixels[:4]
    options = {"method": method, "layer": "cbam1", "classes": np.argmax(network(scans), 1)}
    before = octkeras.cam(network, scans, **options)

    last = network.get_layer("logits")
    last.set_weights([1000 * w for w in last.get_weights()])
    assert (keras.ops.softmax(network(scans)).numpy().max(1) == 1).all()
    assert (
        octkeras.cam(network, scans, **options).max(axis=(1, 2)) >= before.max((1, 2))
    ).mean() >= 0.75

    rng = np.random.default_rng(0)
    for kernel in (w for w in network.weights if w.name == "kernel"):
        kernel.assign(rng.permutation(kernel.numpy().ravel()).reshape(kernel.shape))
    assert np.abs(octkeras.cam(network, scans, **options) - before).mean() > 0.05


def test_attention_maps_are_what_the_cbam_multiplied_by(network, examples):
    scans, layer = examples.pixels[:3], network.get_layer("cbam1")
    before, after = (network.get_layer(name) for name in ("mid_features", "cbam1"))
    features, refined = keras.Model(network.input, [before.output, after.output])(scans)
    spatial = octkeras.attention_maps(network, scans)["cbam1"][..., None]
    expected = features * layer.attention(features)[0] * spatial
    np.testing.assert_allclose(refined, expected, atol=1e-5)


def test_a_vector_layer_has_no_map(network, examples):
    with pytest.raises(octkeras.OctkerasError, match="must give a spatial map"):
        octkeras.cam(network, examples.pixels[:1], layer="embedding")
