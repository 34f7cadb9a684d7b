"""Time and memory on 5 and 50 times `--scans` files. 100,000 of them take 7.5 GB of `TMPDIR`."""

from collections.abc import Iterator

import octkeras
from benchmarks.bench import Bench
from benchmarks.features import audit, predict
from benchmarks.features.train import fitting_job
from benchmarks.inputs import WIDTHS
from benchmarks.interfaces import PYTHON
from benchmarks.table import Row


def rows(bench: Bench) -> Iterator[Row]:
    for times in (5, 50):
        scans = bench.inputs.phantoms(times * bench.scans, WIDTHS[:1])
        yield from audit.rows_on(bench, scans)
        yield from predict.rows_on(bench, scans)
    ours, decoding = bench.race(
        fitting_job(PYTHON, "our_first_epoch", scans, octkeras.Settings(**bench.settings)),
        audit.bare_decoding(scans),
    )
    yield Row("train: read, split and make an epoch's batches", scans, ours, decoding)
