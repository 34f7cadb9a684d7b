"""What the command line shows on standard error: our progress, and none of TensorFlow's."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


@contextmanager
def progress_log(reword: Callable[[str], str]) -> Iterator[None]:
    def reworded(record: logging.LogRecord) -> bool:
        record.msg, record.args = reword(record.getMessage()), ()
        return True

    log, handler = logging.getLogger("octkeras"), logging.StreamHandler()
    handler.addFilter(reworded)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False  # libraries give the root logger a handler, which would repeat each line
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.propagate = True


def silence_tensorflow() -> None:
    """Hide its messages, should it be imported, unless `TF_CPP_MIN_LOG_LEVEL` asks for them."""
    if "tensorflow" in sys.modules or "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    for name in ("tensorflow", "tf2onnx"):
        logging.getLogger(name).setLevel(logging.ERROR)
    sys.meta_path.insert(0, _QuietImport())


class _QuietImport:
    """TensorFlow writes its first lines from C++ while it is imported, at any log level."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec and spec.loader:
            spec.loader.exec_module = _without_stderr()(spec.loader.exec_module)
        return spec


@contextmanager
def _without_stderr() -> Iterator[None]:
    stderr, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(nowhere)
