"""`finetune` beside training the whole network from the same start, with the recipe's settings."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.bench import Bench
from benchmarks.interfaces import CLI, PYTHON, call
from benchmarks.measuring import race
from benchmarks.table import Row


def rows(bench: Bench) -> Iterator[Row]:
    scans, out = bench.jpegs(1 / 10), bench.out("tuned")
    options = {"recipe": bench.metadata.architecture, "start_from": bench.model}
    options |= {
        "validation_share": 0.2,
        "calibration_share": 0.25,
        **bench.settings,
    }  # few patients
    for way in (PYTHON, CLI) if bench.full else (CLI,):
        jobs = [
            call(way, "finetune", bench.model, scans.labelled, out=out),
            call(way, "train", scans.labelled, out=out, **options),
        ]
        ours, whole = race(jobs, bench.rounds or 1)
        yield Row("finetune", scans, ours, replace(whole, name="`train` from it"), speed=10)
