"""An epoch of augmented batches at full size, from the second epoch on, beside stock Keras."""

from collections.abc import Iterator

import octkeras
from benchmarks.bench import Bench
from benchmarks.features.train import STOCK, fitting_job
from benchmarks.interfaces import PYTHON
from benchmarks.measuring import race
from benchmarks.table import Row


def rows(bench: Bench) -> Iterator[Row]:
    scans, settings = bench.jpegs(), octkeras.Settings(**bench.settings)
    jobs = [
        fitting_job(PYTHON, "our_batches", scans, settings),
        fitting_job(STOCK, "stock_batches", scans, settings),
    ]
    yield Row("pipeline: an epoch's batches", scans, *race(jobs, bench.rounds or 3))
