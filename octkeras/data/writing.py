"""Writing results so that a file is either whole or absent, and safe to open in a spreadsheet."""

import csv
import json
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from octkeras.contract import OctkerasError

type Row = Mapping[str, Any]
PARTIAL = ".partial-"

# Text that a spreadsheet would run (OWASP's list for CSV injection) is led by an apostrophe. Text
# that looks escaped already gets one more, so that reading can always take one off.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


@contextmanager
def writing(target: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the system's refusal into an error that names what was being written."""
    try:
        yield
    except OSError as error:
        raise OctkerasError(f"Cannot write {target}: {error.strerror or error}.") from error


@contextmanager
def atomic_path(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which replaces `target` only if the block succeeds.

    A link is written through, and a file that is replaced keeps its permissions.
    """
    with writing(target):
        real = Path(os.path.realpath(target, strict=os.path.ALLOW_MISSING))
        if real.is_dir():
            raise OctkerasError(f"Cannot write {target}: it is a folder. Give a file name.")
        partial = real.with_name(f"{PARTIAL}{os.urandom(6).hex()}{Path(target).suffix}")
        try:
            real.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            if real.exists():
                _copy_permissions(real, partial)
            partial.replace(real)
        finally:
            with suppress(OSError):
                partial.unlink()


def _copy_permissions(source: Path, target: Path) -> None:
    shutil.copystat(source, target)  # the mode, and any access control list
    os.utime(target)
    if hasattr(os, "chown"):
        status = source.stat()
        for owner in (-1, status.st_uid):  # any member may keep the group, only root the user
            with suppress(OSError):
                os.chown(target, owner, status.st_gid)


def write_rows(path: str | os.PathLike[str], rows: Iterable[Row], columns: Sequence[str]) -> None:
    """Stream rows to a `.csv` or `.json` file. None and NaN become an empty cell, or null."""
    write = {".csv": write_csv, ".json": _write_json}.get(Path(path).suffix.lower())
    if write is None:
        raise OctkerasError(f"Cannot write {path}: the name must end in .csv or .json.")
    with atomic_path(path) as partial, _open(partial, "w") as stream:
        write(stream, rows, columns)


def write_csv(stream: TextIO, rows: Iterable[Row], columns: Sequence[str]) -> None:
    """Stream rows as CSV to an open text stream, such as standard output."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_escape, columns))
    for row in rows:
        writer.writerow(_escape(_plain(row.get(column))) for column in columns)


def read_rows(path: str | os.PathLike[str], columns: Iterable[str] = ()) -> list[dict[str, str]]:
    """Read a CSV file that `write_rows` wrote, with its text exactly as it was given.

    Args:
        columns: Those that it must have.
    """
    try:
        with _open(Path(path), "r") as stream:
            header, *lines = ([unescape(cell) for cell in line] for line in csv.reader(stream))
        if not set(columns) <= set(header):
            raise ValueError(header)
        return [dict(zip(header, line, strict=True)) for line in lines]
    except OSError as error:
        raise OctkerasError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, csv.Error) as error:
        raise OctkerasError(f"Cannot read {path}: it was cut short or edited.") from error


def unescape(cell: str) -> str:
    """Take off the apostrophe that kept a cell from running as a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _escape(value: object) -> str:
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return "" if value is None else str(value)


def _write_json(stream: TextIO, rows: Iterable[Row], columns: Sequence[str]) -> None:
    stream.write("[")
    for index, row in enumerate(rows):
        stream.write(",\n" if index else "\n")
        stream.write(json.dumps({column: _plain(row.get(column)) for column in columns}))
    stream.write("\n]\n")


def _plain(value: object) -> object:
    if isinstance(value, float | np.floating):
        # Through text, so that a float32 0.1 is not written as 0.10000000149011612.
        return float(str(value)) if math.isfinite(value) else None
    if isinstance(value, np.generic):
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _open(path: Path, mode: str) -> Any:
    # surrogateescape: a file name need not be valid UTF-8, and must still name its file.
    return path.open(mode, encoding="utf-8", errors="surrogateescape", newline="")
