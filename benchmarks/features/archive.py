"""The archive recipe on a local Dask cluster, beside `predict` on the same cores."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.features.eyes import as_export
from benchmarks.interfaces import CLI, call, in_shell
from benchmarks.measuring import Job
from benchmarks.table import Row

RECIPE = Path(__file__).parents[2] / "recipes/archive.py"


def rows(bench: Bench) -> Iterator[Row]:
    for scans in (bench.smallest, bench.jpegs()):
        export = as_export(scans, bench.out(f"archive-{len(scans)}"))
        words = [sys.executable, str(RECIPE), bench.model, str(export)]
        ours, plain = bench.race(
            Job("Dask", partial(in_shell, words, bench.out("parquet"))),
            call(CLI, "predict", bench.model, export, out=bench.out("eyes.csv"), by="eye"),
        )
        given = f"an export of {len(scans):,} scans"
        yield Row("archive", given, ours, replace(plain, name="`predict --by eye`"))
