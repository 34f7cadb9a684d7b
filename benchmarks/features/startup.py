"""From the shell to an answer, beside importing TensorFlow and Keras."""

import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench
from benchmarks.interfaces import CLI, OCTKERAS, call, in_shell
from benchmarks.measuring import Job, race
from benchmarks.table import Row

IMPORT = "import tensorflow, keras"


def rows(bench: Bench) -> Iterator[Row]:
    jobs = [
        call(CLI, "predict", bench.model, bench.one.source),
        call(
            CLI,
            "explain",
            bench.accepting_model,
            bench.accepted(bench.accepting_model)[0],
            out=bench.out("shown"),
        ),
        Job(CLI, partial(in_shell, [*OCTKERAS, "--help"])),
        Job(f"`{IMPORT}`", partial(in_shell, [sys.executable, "-c", IMPORT])),
    ]
    predict, explain, usage, tensorflow = race(jobs, bench.rounds or 3)
    yield Row("startup: predict", bench.one, predict, tensorflow, cost=1 / 4)
    yield Row("startup: explain", bench.one, explain, tensorflow, cost=1 / 2)
    yield Row("startup: --help", "none", usage, tensorflow, cost=1 / 10)
