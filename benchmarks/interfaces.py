"""One call of a command, as a job for Python or for the shell."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import octkeras
from benchmarks.measuring import Job, Work

PYTHON, CLI, ONNX, HTTP = "Python", "CLI", "ONNX", "HTTP"
OCTKERAS = (sys.executable, "-m", "octkeras")


def call(
    interface: str, verb: str, *arguments: object, out: Path | None = None, **options: object
) -> Job:
    """`octkeras.VERB(*arguments, **options)`, or the same in the shell.

    Each repeat writes to a new folder beside `out`, under its name.
    """
    words = [str(argument) for argument in arguments]
    if interface == PYTHON:
        return Job(PYTHON, partial(_in_python, verb, words, options, out))
    flags = [word for name, value in options.items() for word in _flag(verb, name, value)]
    finding = {"audit": 1, "monitor": 3}.get(verb, 0)  # a fault or drift, which is no failure
    return Job(CLI, partial(in_shell, [*OCTKERAS, verb, *words, *flags], out, finding))


def in_shell(words: Sequence[str], out: Path | None = None, finding: int = 0) -> Work:
    def work() -> None:
        line = [*words, *(["--out", _fresh(out)] if out else [])]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        if done.returncode not in (0, finding) or "Traceback" in done.stderr:
            raise RuntimeError(f"Status {done.returncode}: {done.stderr[-2000:]}\nFrom: {line}")

    return work


def _in_python(
    verb: str, arguments: Sequence[str], options: Mapping[str, object], out: Path | None
) -> Work:
    function = getattr(octkeras, verb)

    def work() -> None:
        outcome = function(*arguments, **options, **({"out": _fresh(out)} if out else {}))
        if verb != "audit" and (errors := getattr(outcome, "errors", ())):
            raise RuntimeError(f"{len(errors)} inputs failed, such as {errors[0]}")

    return work


def _flag(verb: str, name: str, value: object) -> list[str]:
    flag = name.replace("_", "-")
    if verb == "train" and name != "recipe":
        return ["--set", f"{name}={value}"]
    if isinstance(value, list):
        return [f"--{flag.removesuffix('s')}", *value]
    if isinstance(value, bool):
        return [f"--{flag}" if value else f"--no-{flag}"]
    return [f"--{flag}", str(value)]


def _fresh(out: Path) -> str:
    return str(Path(tempfile.mkdtemp(dir=out.parent), out.name))
