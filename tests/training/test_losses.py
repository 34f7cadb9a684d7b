import keras
import numpy as np
import pytest
import tensorflow as tf

from octkeras.training.losses import FocalLoss, class_weights
from octkeras.training.optimizer import TwoRateAdamW


def test_class_weights_equal_the_papers_table_2():
    found = class_weights([26_080, 8_043, 12_146, 18_501])
    np.testing.assert_allclose(found, [0.621, 2.013, 1.333, 0.875], atol=5e-4)


def test_focal_loss_equals_keras_own_for_hard_and_mixed_labels():
    rng, weights = np.random.default_rng(0), [0.5, 1.0, 2.0]
    logits, hard = rng.normal(size=(8, 3)).astype("float32"), rng.integers(3, size=8)
    mixed = rng.dirichlet(np.ones(3), 8).astype("float32")
    reference = keras.losses.CategoricalFocalCrossentropy(weights, 1.36, from_logits=True)
    for labels, rows in ((hard, np.eye(3)[hard]), (mixed, mixed)):
        found = FocalLoss(1.36, weights)(labels, logits)
        assert float(found) == pytest.approx(float(reference(rows, logits)), rel=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("gamma", [0.0, 0.5, 2.0])
def test_focal_gradient_is_finite_at_certainty(gamma, dtype):
    logits = tf.Variable([[200.0, 0.0], [200.0, 0.0]], dtype=dtype)
    with tf.GradientTape() as tape:
        loss = FocalLoss(gamma)(tf.constant([0, 1]), tf.identity(logits))
    assert float(loss) == pytest.approx(100)
    np.testing.assert_allclose(
        tf.cast(tape.gradient(loss, logits), "float32"), [[0, 0], [0.5, -0.5]]
    )


def test_two_rates_equal_two_adamws_after_one_global_clip():
    ours, theirs = ([keras.Variable([1.0, -2.0], name=n) for n in "ab"] for _ in range(2))
    optimizer = TwoRateAdamW(
        0.1, slow=[ours[0].path], slow_factor=0.1, decay_rate=0.5, global_clipnorm=1.0
    )
    references = [keras.optimizers.AdamW(rate, 0.5, epsilon=1e-8) for rate in (0.01, 0.1)]
    for step in np.random.default_rng(0).normal(size=(5, 2, 2)).astype("float32"):
        optimizer.apply(list(map(tf.constant, step)), ours)
        clipped = step / max(np.linalg.norm(step), 1)
        for reference, gradient, variable in zip(references, clipped, theirs, strict=True):
            reference.apply([tf.constant(gradient)], [variable])
    np.testing.assert_allclose([v.numpy() for v in ours], [v.numpy() for v in theirs], rtol=1e-5)
