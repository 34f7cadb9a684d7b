"""The pretrained DAVis-Net's time to the best validation accuracy that both ways reach."""

from collections.abc import Iterator
from dataclasses import replace

import octkeras
from benchmarks.bench import Bench
from benchmarks.features.train import STOCK, fitting_job
from benchmarks.interfaces import PYTHON
from benchmarks.measuring import Figure, race
from benchmarks.table import Row


def rows(bench: Bench) -> Iterator[Row]:
    scans = bench.jpegs()
    settings = octkeras.Settings(**{"size": 112, "epochs": 4, **bench.settings})
    jobs = [
        fitting_job(PYTHON, "our_fit", scans, settings),
        fitting_job(STOCK, "stock_fit", scans, settings),
    ]
    figures = race(jobs, rounds=1)
    goal = min(max(figure.result[1]) for figure in figures)
    yield Row(f"accuracy: an epoch at {settings.size} px", scans, *map(_an_epoch, figures))
    yield Row(f"accuracy: to {goal:.1%}", scans, *(_until(goal, figure) for figure in figures))


def _an_epoch(figure: Figure) -> Figure:
    ends, _ = figure.result
    return replace(figure, seconds=ends[-1] / len(ends))


def _until(goal: float, figure: Figure) -> Figure:
    reached = (end for end, score in zip(*figure.result, strict=True) if score >= goal - 1e-6)
    return replace(figure, seconds=next(reached))
