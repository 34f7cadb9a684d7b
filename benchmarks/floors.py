"""The least that a pass over scans can cost: decoding, resizing and ONNX Runtime, unchecked."""

import io
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

import cv2
import numpy as np

from benchmarks.inputs import Scans
from benchmarks.measuring import Job, Work
from octkeras.contract import INPUT, Metadata
from octkeras.data.prepare import prepare
from octkeras.data.threads import thread_count

if TYPE_CHECKING:
    import onnxruntime

CORES = thread_count(most=sys.maxsize)


def decode(content: bytes) -> Sequence[np.ndarray]:
    """A file's frames by pydicom or OpenCV. There are none if OpenCV cannot read it."""
    if content[128:132] == b"DICM":
        import pydicom

        pixels = pydicom.dcmread(io.BytesIO(content)).pixel_array
        return list(pixels.reshape(-1, *pixels.shape[-2:]))
    grey = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)
    return [] if grey is None else [grey]


def read(path: str) -> Sequence[np.ndarray]:
    if not (frames := decode(Path(path).read_bytes())):
        raise ValueError(f"OpenCV cannot read {path}, so it has no floor.")
    return frames


def prepared(path: str, metadata: Metadata) -> np.ndarray:
    """A file's scans as the model takes them, `[scans, height, width, 1]`."""
    return np.stack([prepare(frame, metadata.size, metadata.enhancement) for frame in read(path)])


def open_session(model: Path | bytes, threads: int = CORES) -> onnxruntime.InferenceSession:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def on_every_core(work: Callable[[str], object], paths: Sequence[str]) -> Work:
    """A thread a core, each of which takes the next file when it is free."""
    pool = ThreadPoolExecutor(CORES)
    cv2.setNumThreads(1)

    def run() -> None:
        left = iter(paths)
        for thread in [pool.submit(deque, map(work, left), 0) for _ in range(CORES)]:
            thread.result()

    return run


def passes(onnx: Path, metadata: Metadata, scans: Scans) -> list[Job]:
    """The two ways to fill the cores. The floor is the faster."""
    ways = {"floor, a session a core": _session_a_core, "floor, one session": _one_session}
    return [Job(name, partial(way, onnx, metadata, [*scans.files])) for name, way in ways.items()]


def _session_a_core(onnx: Path, metadata: Metadata, paths: Sequence[str]) -> Work:
    idle: SimpleQueue[onnxruntime.InferenceSession] = SimpleQueue()
    for _ in range(CORES):
        idle.put(open_session(onnx, threads=1))

    def judge(path: str) -> None:
        scans, session = prepared(path, metadata), idle.get()
        _run(session, scans)
        idle.put(session)

    return on_every_core(judge, paths)


def _one_session(onnx: Path, metadata: Metadata, paths: Sequence[str]) -> Work:
    session, pool = open_session(onnx), ThreadPoolExecutor(CORES)
    cv2.setNumThreads(1)

    def run() -> None:
        for scans in pool.map(partial(prepared, metadata=metadata), paths):
            _run(session, scans)

    return run


def _run(session: onnxruntime.InferenceSession, scans: np.ndarray) -> None:
    for scan in scans:
        session.run(None, {INPUT: scan[None]})
