"""Choose precision, compilation and distribution from the machine."""

import os
from functools import cache
from pathlib import Path

import tensorflow as tf

from octkeras.private_api import set_op_determinism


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


def policy(name: str, xla: bool | None) -> str:
    """The policy to train in.

    On a CPU, XLA widens bfloat16 convolutions to float32 anyway, and in TensorFlow 2.22 its
    YNNPACK fusion of two of them returns garbage. So there, bfloat16 gives way to float32.
    """
    name = best_policy() if name == "auto" else name
    return "float32" if name == "mixed_bfloat16" and xla and not has_gpu() else name


def use_xla(asked: bool | None) -> bool:
    """Whether to compile with XLA, which rules out op determinism: it has no such MaxPool gradient.

    XLA is slower than oneDNN on a CPU, and cannot compile synchronised BatchNorm.
    """
    deterministic = os.environ.get("TF_DETERMINISTIC_OPS", "").lower() in ("1", "true")
    suits = has_gpu() and strategy().num_replicas_in_sync == 1 and not deterministic
    xla = suits if asked is None else asked
    if xla or has_gpu():
        set_op_determinism(not xla)
    return xla


def describe(policy: str, xla: bool) -> str:
    replicas, kind = strategy().num_replicas_in_sync, "GPU" if has_gpu() else "CPU"
    devices = f"the {kind}" if replicas == 1 else f"{replicas} {kind}s"
    return f"Training on {devices}, in {policy}{', with XLA' * xla}."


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
