"""`evaluate`, with its whole report, beside one pass of the model over the scans."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.interfaces import call
from benchmarks.table import Row


def rows(bench: Bench) -> Iterator[Row]:
    model, out = bench.accepting_model, bench.out("report")
    for scans, interfaces in bench.pairs(bench.one, bench.jpegs(), bench.volumes(1 / 4)):
        jobs = [call(way, "evaluate", model, scans.labelled, out=out) for way in interfaces]
        floor, figures = bench.against_floor(scans, jobs)
        target = 1.5 if len(scans) >= 2000 else None
        yield from (Row("evaluate", scans, figure, floor, cost=target) for figure in figures)
