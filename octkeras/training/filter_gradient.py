"""A faster gradient for the kernels of deep convolutions, on a CPU.

On small maps with many channels, oneDNN's own takes up to five times as long as the forward pass.
The same sums as one matrix product for each kernel position take about as long as that pass.
"""

from contextlib import AbstractContextManager
from itertools import product
from typing import Any

import tensorflow as tf

MIN_CHANNELS = 256
MAX_SIDE = 28
_NAME = "OctkerasConv2D"


def by_matrix_products() -> AbstractContextManager[None]:
    """Convolutions that are traced inside get this gradient from `tf.gradients`."""
    return tf.compat.v1.get_default_graph().gradient_override_map({"Conv2D": _NAME})


@tf.RegisterGradient(_NAME)
def _gradients(op: tf.Operation, upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    x, kernel = op.inputs
    names = ("strides", "padding", "explicit_paddings", "data_format", "dilations")
    options: dict[str, Any] = {name: op.get_attr(name) for name in names}
    of_input = tf.raw_ops.Conv2DBackpropInput(
        input_sizes=tf.shape(x), filter=kernel, out_backprop=upstream, **options
    )
    plain = options["data_format"] == b"NHWC" and set(options["dilations"]) == {1}
    deep = kernel.shape[-1] >= MIN_CHANNELS and max(upstream.shape[1:3]) <= MAX_SIDE
    if plain and deep and x.shape[-1] == kernel.shape[2] and not options["explicit_paddings"]:
        return of_input, _of_kernel(x, kernel.shape, upstream, options["strides"][1:3])
    return of_input, tf.raw_ops.Conv2DBackpropFilter(
        input=x, filter_sizes=kernel.shape, out_backprop=upstream, **options
    )


def _of_kernel(
    x: tf.Tensor, shape: tf.TensorShape, upstream: tf.Tensor, strides: list[int]
) -> tf.Tensor:
    rows, columns = (
        (side - 1) * step + 1 for side, step in zip(upstream.shape[1:3], strides, strict=True)
    )
    # What "same" padding added, which for "valid" comes to nothing.
    extra = [max(span + shape[i] - 1 - x.shape[i + 1], 0) for i, span in enumerate((rows, columns))]
    x = tf.pad(x, [[0, 0], *([n // 2, n - n // 2] for n in extra), [0, 0]])
    upstream = tf.reshape(upstream, (-1, shape[3]))
    windows = (
        x[:, i : i + rows : strides[0], j : j + columns : strides[1]]
        for i, j in product(range(shape[0]), range(shape[1]))
    )
    sums = [tf.matmul(tf.reshape(w, (-1, shape[2])), upstream, transpose_a=True) for w in windows]
    return tf.reshape(tf.stack(sums), shape)
