"""Time `audit` against bare decoding, and `predict`, as the number of files grows.

    python benchmarks/reading.py [MODEL] [--files 10000 100000] [--scratch FOLDER]

The files are distinct 512 x 496 JPEGs, Kermany's commonest size; 100,000 take 7.5 GB. Each job
runs in a process of its own, so that its peak memory is its own. Imports are not timed.
"""

import argparse
import re
import resource
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

SIZE = (512, 496)
SCANS_A_PATIENT = 20
Job = Callable[[], object]


def write_files(folder: Path, start: int, stop: int) -> None:
    """Each patient's scans are one phantom, shifted and speckled anew."""
    from octkeras.data.phantoms import CLASSES, draw_phantom

    for first in range(start, stop, SCANS_A_PATIENT):
        rng = np.random.default_rng(first)
        label = CLASSES[first // SCANS_A_PATIENT % len(CLASSES)]
        anatomy = cv2.resize(cv2.GaussianBlur(draw_phantom(label, rng), (0, 0), 1.5), SIZE) + 10.0
        (folder / label).mkdir(parents=True, exist_ok=True)
        for number in range(first, min(first + SCANS_A_PATIENT, stop)):
            speckle = 0.6 + 0.8 * rng.random(anatomy.shape, np.float32)
            path = folder / label / f"{label}-{first}-{number}.jpeg"
            scan = cv2.convertScaleAbs(np.roll(anatomy, 7 * (number - first), axis=1) * speckle)
            cv2.imwrite(str(path), scan, [cv2.IMWRITE_JPEG_QUALITY, 85])


def decode(folder: Path, model: str) -> Job:
    """The package's reader, which refuses damaged files, and nothing else."""
    from octkeras.data.scans import read_scans

    return in_threads(folder, lambda path: list(read_scans(path)))


def imread(folder: Path, model: str) -> Job:
    """OpenCV's reader, which checks nothing."""
    return in_threads(folder, lambda path: cv2.imread(path, cv2.IMREAD_GRAYSCALE))


def in_threads(folder: Path, read_file: Callable[[str], object]) -> Job:
    """Read every file, in as many threads as `audit` uses."""
    from octkeras.data.streaming import thread_count

    def read(paths: list[str]) -> None:
        deque(map(read_file, paths), maxlen=0)

    def job() -> None:
        paths, threads = [str(path) for path in folder.glob("*/*")], thread_count()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(read, [paths[thread::threads] for thread in range(threads)]))

    return job


def audit(folder: Path, model: str) -> Job:
    from octkeras.commands.audit import audit

    return lambda: audit(folder)


def predict(folder: Path, model: str) -> Job:
    from octkeras import predict

    return lambda: predict(model, [folder], out=folder.parent / "verdicts.csv")


def measure(
    setup: Callable[[Path, str], Job], folder: Path, model: str
) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and peak memory in MB."""
    job = setup(folder, model)
    clock, cpu = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - clock, time.process_time() - cpu, peak_bytes() / 1e6


def peak_bytes() -> int:
    if sys.platform == "linux":  # where getrusage would count the parent's peak too
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", help="the model for predict; without it, audit alone")
    parser.add_argument("--files", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--scratch", help="where to put the generated files")
    args = parser.parse_args()

    print("| Files | Job | Seconds | CPU seconds | ms a file | Times decoding | Peak MB |")
    print("|--:|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        folder, counts = Path(scratch, "scans"), sorted(args.files)
        for written, count in zip([0, *counts], counts, strict=False):
            write_files(folder, written, count)
            seconds = {}
            for job in (decode, imread, audit, *([predict] if args.model else [])):
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    run = process.submit(measure, job, folder, args.model)
                seconds[job], cpu, peak = run.result()
                print(
                    f"| {count:,} | {job.__name__} | {seconds[job]:.1f} | {cpu:.1f} "
                    f"| {1000 * seconds[job] / count:.2f} | {seconds[job] / seconds[decode]:.2f} "
                    f"| {peak:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
