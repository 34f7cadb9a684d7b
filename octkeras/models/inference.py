"""Run a Keras model on NumPy batches of any length, through one trace."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from octkeras.contract import OctkerasError


def compiled(model: keras.Model) -> Callable[[np.ndarray], Any]:
    source = model.inputs[0]
    forward = tf.function(
        lambda x: model(x, training=False),
        input_signature=[tf.TensorSpec(source.shape, source.dtype)],
        autograph=False,
    )
    process = os.getpid()

    def run(x: np.ndarray) -> Any:
        if os.getpid() != process:
            raise OctkerasError(
                "TensorFlow hangs after a fork. Use the ONNX file, or start processes with 'spawn'."
            )
        return keras.tree.map_structure(np.asarray, forward(x.astype(source.dtype)))

    return run


@contextmanager
def without_tf32() -> Iterator[None]:
    """A recent GPU keeps three digits in float32 products, unless it is told not to."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)
