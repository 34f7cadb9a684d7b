"""Keras networks for jobs to work on, and their bare ONNX exports."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import octkeras
from benchmarks.measuring import Work
from octkeras.cli.logs import silence_tensorflow

if TYPE_CHECKING:
    import keras


def network_of(path: Path) -> keras.Model:
    """A verdict's network alone, from scans to logits."""
    silence_tensorflow()
    from octkeras.reliability.verdict import classifier_of, load_verdict

    return classifier_of(load_verdict(path))


def untrained_davisnet() -> keras.Model:
    return octkeras.build_davisnet(weights=None)


def keras_export(build: Callable[[], keras.Model], out: Path) -> Work:
    """Keras's own ONNX export. Building or loading the network is part of the work."""
    silence_tensorflow()

    def work() -> None:
        network = build()
        network(np.zeros((1, *network.input_shape[1:]), np.float32))
        network.export(out, format="onnx", verbose=False)

    return work


def converter_export(build: Callable[[], keras.Model], out: Path) -> Work:
    """The same by this package's converter, which needs far less memory."""
    silence_tensorflow()
    import keras
    import onnx

    from octkeras.deploy.conversion import convert_trunk

    def work() -> None:
        network = build()
        onnx.save(convert_trunk(keras.Model(network.input, {"logits": network.output})), out)

    return work
