"""Time rivals in turn within one run, so that a drift in the machine's speed hits them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from itertools import islice

import numpy as np

from octkeras.data.scans import find_sources, read_scans
from octkeras.deploy.predictor import Predictor


def race(
    jobs: Mapping[str, Callable[[], object]], *, rounds: int, calls: int = 1, warm_up: bool = True
) -> dict[str, float]:
    """Each job's median milliseconds a call."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for job in jobs.values() if warm_up else ():
        job()
    for _ in range(rounds):
        for name, job in jobs.items():
            time.sleep(0.2)  # for the last job's threads to stop spinning
            for _ in range(calls):
                started = time.perf_counter()
                job()
                times[name].append(1000 * (time.perf_counter() - started))
    return {name: statistics.median(values) for name, values in times.items()}


def show(times: Mapping[str, float], baseline: str, unit: str = "ms") -> None:
    print(f"\n| Job | {unit} | Cost | Speed |\n|---|--:|--:|--:|")
    for name, value in times.items():
        ratio = value / times[baseline]
        print(f"| {name} | {value:,.1f} | {ratio:.2f} | {1 / ratio:.2f} |", flush=True)


def some_scans(folder: str, predictor: Predictor, count: int) -> np.ndarray:
    sources = islice(find_sources(folder), count)
    return np.stack([predictor.prepare(next(read_scans(source))) for source in sources])
