"""Open ONNX models in ONNX Runtime."""

import os
from collections.abc import Callable

import numpy as np
import onnxruntime

from octkeras.contract import INPUT

Outputs = dict[str, np.ndarray]
Graph = Callable[[np.ndarray], Outputs]
"""From uint8 scans `[batch, height, width, 1]` to named outputs."""


def open_session(
    model: str | os.PathLike[str] | bytes, *, threads: int = 0
) -> onnxruntime.InferenceSession:
    """A session on a GPU where ONNX Runtime's CUDA build is installed, and else on the CPU.

    Args:
        threads: How many one call may use, or 0 for a thread a core.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    providers: list[object] = ["CPUExecutionProvider"]
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        # TF32 keeps three digits, and thresholds were fitted with seven.
        providers.insert(0, ("CUDAExecutionProvider", {"use_tf32": "0"}))
    return onnxruntime.InferenceSession(model, options, providers)


def as_graph(session: onnxruntime.InferenceSession) -> Graph:
    """On a CPU, scans run one by one: it is no slower, and a batch would change the last digits."""
    names = [output.name for output in session.get_outputs()]
    on_gpu = "CUDAExecutionProvider" in session.get_providers()

    def graph(scans: np.ndarray) -> Outputs:
        results = [session.run(names, {INPUT: x}) for x in ([scans] if on_gpu else scans[:, None])]
        return dict(zip(names, map(np.concatenate, zip(*results, strict=True)), strict=True))

    return graph
