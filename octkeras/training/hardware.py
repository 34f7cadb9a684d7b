"""Choose precision, compilation and distribution from the machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import keras
import tensorflow as tf


def best_policy() -> str:
    """The fastest Keras dtype policy that this machine has instructions for."""
    if gpus := tf.config.list_physical_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        major = min(detail.get("compute_capability", (0, 0))[0] for detail in details)
        return "mixed_bfloat16" if major >= 8 else "mixed_float16" if major == 7 else "float32"
    cpuinfo = Path("/proc/cpuinfo")
    flags = cpuinfo.read_text().split() if cpuinfo.exists() else []
    return "mixed_bfloat16" if {"avx512_bf16", "amx_bf16"} & set(flags) else "float32"


def has_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


@contextmanager
def dtype_policy(name: str) -> Iterator[None]:
    """Layers built inside take this policy, or the machine's best for "auto"."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(best_policy() if name == "auto" else name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


@cache
def strategy() -> tf.distribute.Strategy:
    """Several machines if `TF_CONFIG` is set, else every local device.

    TensorFlow allows one multi-worker strategy a process, made before any other operation.
    """
    if os.environ.get("TF_CONFIG"):
        return tf.distribute.MultiWorkerMirroredStrategy()
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return tf.distribute.MirroredStrategy([device.name for device in devices])
    return tf.distribute.get_strategy()


def all_agree(number: int) -> bool:
    """Whether every machine has this same number."""
    own = strategy().run(tf.function(lambda: tf.constant([float(number)])))
    return bool(tf.reduce_all(strategy().gather(own, axis=0) == number))


def is_chief() -> bool:
    """Whether this process is the one that writes."""
    return bool(strategy().extended.should_checkpoint)
