"""`predict` beside its floor, which is also the time through the ONNX file alone."""

from collections.abc import Iterator
from functools import partial

import octkeras
from benchmarks.bench import Bench
from benchmarks.inputs import DEPTHS, Scans
from benchmarks.interfaces import CLI, PYTHON, call
from benchmarks.measuring import Job, Work
from benchmarks.table import Row


def rows(bench: Bench) -> Iterator[Row]:
    volume = bench.inputs.volumes(DEPTHS[2], patients=1)
    for scans in (bench.one, volume, bench.jpegs(), bench.volumes()):
        yield from rows_on(bench, scans)


def rows_on(bench: Bench, scans: Scans) -> Iterator[Row]:
    jobs = [
        Job(PYTHON, partial(_loaded, bench.model, scans.source, len(scans))),
        call(CLI, "predict", bench.model, scans.source, out=bench.out("verdicts.csv")),
    ]
    floor, figures = bench.against_floor(scans, jobs, reuse=False)
    for figure in figures:
        yield Row("predict", scans, figure, floor, speed=0.9 if len(scans.files) > 1 else None)


def _loaded(model: str, source: str, count: int) -> Work:
    """Opening the model is not timed, as it is not for the floor."""
    predictor = octkeras.load(model)

    def work() -> None:
        if (judged := sum(row["decision"] != "error" for row in predictor.rows(source))) != count:
            raise RuntimeError(f"{judged:,} of {count:,} scans were judged.")

    return work
