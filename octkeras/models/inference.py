"""How TensorFlow is to run a model."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from octkeras.contract import OctkerasError
from octkeras.data.threads import thread_count


def compiled(model: keras.Model) -> Callable[[np.ndarray], Any]:
    """The model on NumPy batches of any length, through one trace."""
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


@contextmanager
def dtype_policy(name: str) -> Iterator[None]:
    """Layers that are built inside take this policy."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def share_machine() -> None:
    """Leave GPU memory for ONNX Runtime, and keep to a container's CPU quota.

    A program that has started TensorFlow, or has set its threads, keeps what it chose.
    """
    with suppress(RuntimeError, ValueError):
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
    cores, threading = thread_count(sys.maxsize), tf.config.threading
    if cores < (os.process_cpu_count() or 1) and not threading.get_intra_op_parallelism_threads():
        with suppress(RuntimeError):
            threading.set_intra_op_parallelism_threads(cores)
