"""Run ONNX models in ONNX Runtime."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnxruntime

from octkeras.contract import INPUT
from octkeras.data.threads import map_ahead, thread_count

type Outputs = dict[str, np.ndarray]
type Graph = Callable[[np.ndarray], Outputs]
"""From uint8 scans `[batch, height, width, 1]` to named outputs."""

MAX_THREADS = 16
_CUDA = "CUDAExecutionProvider"
_CROWDED_SECONDS = 1.0


def open_session(
    model: str | os.PathLike[str] | bytes, *, threads: int | None = None
) -> onnxruntime.InferenceSession:
    """A session on a GPU where ONNX Runtime's CUDA build is installed, and else on the CPU.

    Args:
        threads: How many one call may use; by default, one for each of this process's cores.
            ONNX Runtime's own default counts the machine's.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads or thread_count(MAX_THREADS)
    providers: list[object] = ["CPUExecutionProvider"]
    if _CUDA in onnxruntime.get_available_providers():
        with redirect_stdout(sys.stderr):  # it prints, and rows may be going there
            onnxruntime.preload_dlls()  # or it misses the CUDA libraries that pip installed
        # TF32 keeps three digits, and thresholds were fitted with seven.
        providers.insert(0, (_CUDA, {"use_tf32": "0"}))
    return onnxruntime.InferenceSession(model, options, providers)


class OnnxGraph:
    """A `Graph` that threads may share.

    On a CPU, scans run one by one, as a batch would change the last digits. A lone scan gets every
    core. Scans that come together get a core each, since a pass has steps that only one can do.
    """

    def __init__(self, model: str | os.PathLike[str] | bytes) -> None:
        self.session = open_session(model)
        self._names = [output.name for output in self.session.get_outputs()]
        self._on_gpu = _CUDA in self.session.get_providers()
        self._model, self._cores = model, thread_count(MAX_THREADS)
        self._one_core = self.session if self._cores == 1 else None
        self._opening, self._running = threading.Lock(), threading.Lock()
        self._crowded_until = 0.0

    def __reduce__(self) -> tuple[type[OnnxGraph], tuple[bytes]]:
        """Another process opens its own sessions."""
        model = self._model
        return OnnxGraph, (model if isinstance(model, bytes) else Path(model).read_bytes(),)

    def __call__(self, scans: np.ndarray) -> Outputs:
        if self._on_gpu or len(scans) == 1:
            return dict(zip(self._names, self._run(scans), strict=True))
        results = map_ahead(self._run, scans[:, None], self._cores)
        return dict(zip(self._names, map(np.concatenate, zip(*results, strict=True)), strict=True))

    def _run(self, scans: np.ndarray) -> list[np.ndarray]:
        if not (alone := self._running.acquire(blocking=False)):
            self._crowded_until = time.monotonic() + _CROWDED_SECONDS
        try:
            crowded = time.monotonic() < self._crowded_until and not self._on_gpu
            session = self._one_core_session() if crowded else self.session
            return session.run(self._names, {INPUT: scans})
        finally:
            if alone:
                self._running.release()

    def _one_core_session(self) -> onnxruntime.InferenceSession:
        with self._opening:
            self._one_core = self._one_core or open_session(self._model, threads=1)
            return self._one_core
