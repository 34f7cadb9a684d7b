"""`monitor` beside one pass of the model over the scans."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.interfaces import call
from benchmarks.table import Row


def rows(bench: Bench) -> Iterator[Row]:
    for scans, interfaces in bench.pairs(bench.smallest, bench.jpegs(), bench.volumes(1 / 4)):
        out = bench.out("monitored")
        jobs = [call(way, "monitor", bench.model, scans.source, out=out) for way in interfaces]
        floor, figures = bench.against_floor(scans, jobs)
        yield from (Row("monitor", scans, figure, floor) for figure in figures)
