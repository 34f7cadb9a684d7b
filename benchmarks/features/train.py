"""Training a narrow DAVis-Net on small scans, beside stock Keras.

The `fit` row is like for like. The whole command also calibrates, exports and writes a report.
"""

from collections.abc import Iterator
from functools import partial

import octkeras
from benchmarks.bench import Bench
from benchmarks.inputs import COVERAGE, Scans
from benchmarks.interfaces import PYTHON, call
from benchmarks.measuring import Job, Work
from benchmarks.table import Row
from octkeras.cli.logs import silence_tensorflow

STOCK = "stock Keras"
SMALL = {
    "weights": None,
    "width": 0.125,
    "frozen_blocks": 0,
    "size": 64,
    "epochs": 2,
    "coverage": COVERAGE,
    "validation_share": 0.2,
    "calibration_share": 0.25,
    "test_share": 0.2,
}


def rows(bench: Bench) -> Iterator[Row]:
    changes, jpegs = SMALL | dict(bench.settings), bench.jpegs()
    settings = octkeras.Settings(**changes)
    ours, stock = bench.race(
        fitting_job(PYTHON, "our_fit", jpegs, settings),
        fitting_job(STOCK, "stock_fit", jpegs, settings),
    )
    yield Row("train: read and fit", jpegs, ours, stock)
    inputs = (bench.smallest, bench.volumes(1 / 4), *([jpegs] if bench.full else []))
    for scans, interfaces in bench.pairs(*inputs):
        stock, *figures = bench.race(
            fitting_job(f"{STOCK}, fit alone", "stock_fit", scans, settings),
            *(
                call(i, "train", scans.labelled, out=bench.out("run"), **changes)
                for i in interfaces
            ),
        )
        yield from (Row("train: whole", scans, figure, stock) for figure in figures)


def fitting_job(name: str, function: str, scans: Scans, settings: octkeras.Settings) -> Job:
    """A function of `benchmarks.fitting`, by name, as importing that module loads TensorFlow."""
    return Job(name, partial(_set_up, function, scans, settings))


def _set_up(function: str, scans: Scans, settings: octkeras.Settings) -> Work:
    silence_tensorflow()
    from benchmarks import fitting

    return getattr(fitting, function)(scans, settings)
