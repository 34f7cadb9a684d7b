"""Run a Keras model on NumPy batches of any length, through one trace."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf


def compiled(model: keras.Model) -> Callable[[np.ndarray], Any]:
    source = model.inputs[0]
    forward = tf.function(
        lambda x: model(x, training=False),
        input_signature=[tf.TensorSpec(source.shape, source.dtype)],
        autograph=False,
    )
    return lambda x: keras.tree.map_structure(np.asarray, forward(x.astype(source.dtype)))
