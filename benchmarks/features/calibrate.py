"""`calibrate` beside one pass of the model over the scans."""

from collections.abc import Iterator

from benchmarks.bench import SMALL_CALIBRATION, Bench
from benchmarks.interfaces import call
from benchmarks.table import Row


def rows(bench: Bench) -> Iterator[Row]:
    out = bench.out("calibrated")
    for scans, interfaces in bench.pairs(bench.smallest, bench.jpegs(), bench.volumes(1 / 4)):
        jobs = [
            call(way, "calibrate", bench.model, scans.labelled, out=out, **SMALL_CALIBRATION)
            for way in interfaces
        ]
        floor, figures = bench.against_floor(scans, jobs)
        target = 1.5 if len(scans) >= 2000 else None
        yield from (Row("calibrate", scans, figure, floor, cost=target) for figure in figures)
