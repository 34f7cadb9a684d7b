import numpy as np
import pytest
import tensorflow as tf

from octkeras.training import filter_gradient


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (1, 2), (4, 3)])
def test_gradients_equal_tensorflows_own(side, stride, padding):
    rng, filters = np.random.default_rng(0), filter_gradient.MIN_CHANNELS
    shapes = (2, 8, 9, 3), (side, side, 3, filters)
    inputs = [tf.constant(rng.normal(size=shape), tf.float32) for shape in shapes]

    def loss():
        return tf.reduce_sum(tf.sin(tf.nn.conv2d(*inputs, stride, padding)))

    @tf.function(autograph=False)
    def ours():
        with filter_gradient.by_matrix_products():
            return tf.gradients(loss(), inputs)

    with tf.GradientTape() as tape:
        tape.watch(inputs)
        expected = tape.gradient(loss(), inputs)
    for found, wanted in zip(ours(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3)
    kinds = {op.type for op in ours.get_concrete_function().graph.get_operations()}
    assert "Conv2DBackpropFilter" not in kinds
