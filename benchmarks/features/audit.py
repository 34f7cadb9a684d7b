"""`audit` beside decoding the same files on the same cores."""

from collections.abc import Iterator
from functools import partial

from benchmarks import floors
from benchmarks.bench import Bench
from benchmarks.inputs import Scans
from benchmarks.interfaces import CLI, PYTHON, call
from benchmarks.measuring import Job
from benchmarks.table import Row
from octkeras.data.scans import read_scans


def rows(bench: Bench) -> Iterator[Row]:
    for scans in (bench.one, bench.jpegs(), bench.volumes()):
        yield from rows_on(bench, scans)


def rows_on(bench: Bench, scans: Scans) -> Iterator[Row]:
    paths, target = list(scans.files), 1.3 if len(scans) > 1 else None
    python, cli, checked, bare = bench.race(
        *(call(interface, "audit", scans.labelled) for interface in (PYTHON, CLI)),
        Job("decoding", partial(floors.on_every_core, _read, paths)),
        bare_decoding(scans),
    )
    yield Row("audit", scans, python, checked, cost=target)
    yield Row("audit", scans, cli, checked, cost=target)
    yield Row("audit", scans, python, bare)


def bare_decoding(scans: Scans) -> Job:
    work = partial(floors.on_every_core, floors.read, list(scans.files))
    return Job("decoding that checks nothing", work)


def _read(path: str) -> None:
    """The package's reader, which refuses damaged files."""
    for _ in read_scans(path):
        pass
