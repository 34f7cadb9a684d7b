"""A gradient of `max` that survives XLA in 16 bits.

TensorFlow's own shares the gradient among the inputs that equal the maximum. XLA may round one
side of that comparison and not the other. No input is then equal, and the share is 0 / 0.
"""

from contextlib import AbstractContextManager

import tensorflow as tf

_NAME = "OctkerasMax"
_ROUNDING = {tf.bfloat16: 2**-7, tf.float16: 2**-10}


def allowing_for_rounding() -> AbstractContextManager[None]:
    """Each `max` that is traced inside gets this gradient from `tf.gradients`."""
    return tf.compat.v1.get_default_graph().gradient_override_map({"Max": _NAME})


@tf.RegisterGradient(_NAME)
def _gradients(op: tf.Operation, upstream: tf.Tensor) -> tuple[tf.Tensor, None]:
    x, axes = op.inputs
    peak = tf.reduce_max(x, axes, keepdims=True)
    near = tf.cast(x >= peak - _ROUNDING.get(x.dtype, 0) * tf.abs(peak), x.dtype)
    shares = near / tf.maximum(tf.reduce_sum(near, axes, keepdims=True), 1)
    return shares * tf.reshape(upstream, tf.shape(peak)), None
