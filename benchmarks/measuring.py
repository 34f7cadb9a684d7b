"""Time rivals in fresh processes, in turns, so that a drift in the machine's speed hits them alike.

Only the standard library is imported, as every measured process carries this module.
"""

import os
import re
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

Work = Callable[..., object]
TURN_SECONDS = 0.2
"""A job is repeated within its turn until this has passed."""

_work: Work


@dataclass(frozen=True)
class Job:
    """Something to time.

    Attributes:
        setup: Called once in the new process, untimed. It returns the work to time.
        server: The process whose memory counts, if the job is only its client.
    """

    name: str
    setup: Callable[[], Work]
    server: int | None = None


@dataclass(frozen=True)
class Figure:
    """A job's median seconds, its process's peak memory so far, and what it last returned."""

    name: str
    seconds: float
    peak_mb: float
    result: Any = None


def race(jobs: Sequence[Job], rounds: int | None = None) -> list[Figure]:
    """Each job's figure. Without `rounds`, the shorter the jobs, the more turns they take."""
    with started(jobs, rounds) as run:
        return run()


@contextmanager
def started(
    jobs: Sequence[Job], rounds: int | None = None
) -> Iterator[Callable[..., list[Figure]]]:
    """Set the jobs up once. Each call of what is yielded races them on its arguments."""
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in jobs]
        for ready in [pool.submit(_set_up, j.setup) for pool, j in zip(pools, jobs, strict=True)]:
            ready.result()

        def one_round(arguments: tuple[object, ...]) -> list[Figure]:
            return [
                pool.submit(_take_turn, job, arguments).result()
                for pool, job in zip(pools, jobs, strict=True)
            ]

        def run(*arguments: object) -> list[Figure]:
            first = one_round(arguments)
            seconds = sum(figure.seconds for figure in first)
            count = rounds or (5 if seconds < 1 else 3 if seconds < 7 else 1)
            every = [first, *(one_round(arguments) for _ in range(count - 1))]
            return [_median(turns) for turns in zip(*every, strict=True)]

        yield run


def _median(turns: Sequence[Figure]) -> Figure:
    last = turns[-1]
    return Figure(last.name, statistics.median(t.seconds for t in turns), last.peak_mb, last.result)


def _set_up(setup: Callable[[], Work]) -> None:
    global _work
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # it carries the table
    _work = setup()


def _take_turn(job: Job, arguments: tuple[object, ...]) -> Figure:
    time.sleep(0.1)  # for the last job's threads to stop spinning
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        result = _work(*arguments)
        times.append(time.perf_counter() - start)
    return Figure(job.name, statistics.median(times), _peak_bytes(job.server) / 1e6, result)


def _peak_bytes(server: int | None) -> int:
    """Of the server, or else of this process or the largest command that it ran."""
    commands = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if sys.platform == "linux":  # where getrusage would count this process's parent too
        status = Path(f"/proc/{server or 'self'}/status").read_text()
        return 1024 * max(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]), commands)
    if server:
        import psutil

        return psutil.Process(server).memory_info().rss
    return max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, commands)
