"""`export` of the whole verdict, beside Keras's own ONNX export of the bare network."""

from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench
from benchmarks.interfaces import CLI, PYTHON, call
from benchmarks.measuring import Job
from benchmarks.networks import keras_export, network_of
from benchmarks.table import Row


def rows(bench: Bench) -> Iterator[Row]:
    by_keras = partial(keras_export, partial(network_of, bench.keras), bench.out("by-keras.onnx"))
    rival, *figures = bench.race(
        Job("Keras's export of the bare network", by_keras),
        *(call(way, "export", bench.model, out=bench.out("model.onnx")) for way in (PYTHON, CLI)),
    )
    yield from (Row("export", f"the model, {bench.metadata.precision}", f, rival) for f in figures)
