"""The `octkeras` command: arguments and printing only."""

import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import octkeras
from octkeras.cli.arguments import parser
from octkeras.contract import OctkerasError

DONE, SOME_FAILED, NOTHING_DONE, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Call the public function that the first argument names, and return the exit status."""
    options = vars(parser().parse_args(argv))
    command, as_json = options.pop("command"), options.pop("json", False)

    def work() -> int:
        changes = _changes(options.pop("set", []))
        result = getattr(octkeras, command)(**options, **changes)
        if result is None:
            return DONE
        # Standard output carries the rows when no file does.
        stream = sys.stderr if command == "predict" and "out" not in options else sys.stdout
        print(result.to_json() if as_json else result.summary(), file=stream, flush=True)
        return _status(command, result)

    return guarded(work, f"octkeras {command}", resumes=command == "train")


def guarded(work: Callable[[], int], name: str, *, resumes: bool) -> int:
    """Do `work` with its progress on standard error, and a user's fault told in one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file name may fit no encoding
    log, handler = logging.getLogger("octkeras"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False  # libraries give the root logger a handler, which would repeat each line
    try:
        return work()
    except OctkerasError as error:
        print(f"{name}: {error}", file=sys.stderr)
        return NOTHING_DONE
    except KeyboardInterrupt:
        print("Interrupted." + " Run the same command to resume." * resumes, file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return DONE
    finally:
        log.removeHandler(handler)
        log.propagate = True


def _changes(pairs: list[tuple[str, str]]) -> dict[str, str]:
    if reserved := {"data", "out", "recipe", "overwrite"} & dict(pairs).keys():
        raise OctkerasError(f"{reserved.pop()} is an argument of its own, not a setting.")
    return dict(pairs)


def _status(command: str, result: Any) -> int:
    if command == "audit":
        return SOME_FAILED if result.faults else DONE
    if command == "predict":
        errors, rows = result.decisions["error"], sum(result.decisions.values())
        return NOTHING_DONE if errors == rows else SOME_FAILED if errors else DONE
    return SOME_FAILED if result.errors else DONE
