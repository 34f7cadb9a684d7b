"""The `octkeras` command: arguments and printing only."""

import argparse
import io
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import octkeras
from octkeras.cli.arguments import parser
from octkeras.cli.logs import progress_log, silence_tensorflow
from octkeras.cli.wording import as_options, next_command
from octkeras.contract import OctkerasError

_ARGUMENTS = {"data", "out", "recipe", "config", "model", "callbacks", "loss", "overwrite"}
DONE, SOME_FAILED, NOTHING_DONE, DRIFTED, INTERRUPTED = 0, 1, 2, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Call the public function that the first argument names, and return the exit status."""
    options = vars(parser().parse_args(argv))
    command, as_json = options.pop("command"), options.pop("json", False)
    grammar = options.pop("grammar")

    def work() -> int:
        changes = _changes(options.pop("set", []))
        result = getattr(octkeras, command)(**options, **changes)
        if result is None:
            return DONE
        # Standard output carries the rows when no file does.
        stream = sys.stderr if command == "predict" and "out" not in options else sys.stdout
        lines = [as_options(result.summary(), grammar), *next_command(command, options)]
        print(result.to_json() if as_json else "\n".join(lines), file=stream, flush=True)
        return _status(command, result)

    return guarded(work, grammar, resumes=command == "train")


def guarded(work: Callable[[], int], command: argparse.ArgumentParser, *, resumes: bool) -> int:
    """Do `work` with its progress on standard error, and a user's fault told in one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file name may fit no encoding
    silence_tensorflow()
    prefer_onednn()
    reword = partial(as_options, command=command)
    try:
        with progress_log(reword), _stopping_cleanly():
            return work()
    except OctkerasError as error:
        print(f"{command.prog}: {reword(str(error))}", file=sys.stderr)
        return NOTHING_DONE
    except ModuleNotFoundError as error:
        cause = f"this needs {error.name}. Install all of octkeras: in its clone, run pip install ."
        print(f"{command.prog}: {cause}", file=sys.stderr)
        return NOTHING_DONE
    except KeyboardInterrupt:
        print("Interrupted." + " Run the same command to resume." * resumes, file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return DONE
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        print(f"{command.prog}: {cause}", file=sys.stderr)
        return NOTHING_DONE


def prefer_onednn() -> None:
    """TensorFlow uses oneDNN only on CPUs with VNNI or newer, but older ones gain by it too."""
    if platform.machine() == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Take `kill` as Ctrl-C, so that partial files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _changes(pairs: list[tuple[str, str]]) -> dict[str, str]:
    if reserved := _ARGUMENTS & dict(pairs).keys():
        raise OctkerasError(f"{reserved.pop()} is an argument of its own, not a setting.")
    return dict(pairs)


def _status(command: str, result: Any) -> int:
    if command == "audit":
        return SOME_FAILED if result.faults else DONE
    if command == "monitor" and result.drifted:
        return DRIFTED
    if command == "predict":
        errors, rows = result.decisions["error"], sum(result.decisions.values())
        return NOTHING_DONE if errors == rows else SOME_FAILED if errors else DONE
    return SOME_FAILED if result.errors else DONE
