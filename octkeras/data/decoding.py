"""Decoding a table's rows in threads, in order, with only a few scans in memory at a time."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import pandas as pd

from octkeras.data.scans import OpenSource, Scan, ScanError, open_source
from octkeras.data.threads import map_ahead, thread_count

_TASK_ROWS = 16
_TASK_FRAMES = 128  # a task grows to this rather than leave a volume to be opened again


ONE_LABEL = (
    "one label is given to {} B-scans, but a diseased eye has healthy slices. Only evaluate and "
    "calibrate take such labels. List the data in a CSV of path, frame, label and patient, with a "
    "row for each labelled B-scan. Frames count from 0."
)


class VolumeLabelError(ScanError):
    """A label given to a file of many B-scans, with no word on which of them it describes."""


class _Row(NamedTuple):
    path: str
    frame: int
    whole_file: bool


def map_scans[T](table: pd.DataFrame, work: Callable[[Scan], T]) -> Iterator[T | ScanError]:
    """Yield `work` of each row's scan, done by the thread that decoded it, or the row's error."""
    for results in map_ahead(partial(_run, work=work), _tasks(table), thread_count()):
        yield from results


def _tasks(table: pd.DataFrame) -> Iterator[list[_Row]]:
    whole_files = table.get("whole_file", [False] * len(table))
    task: list[_Row] = []
    for path, frame, whole_file in zip(table["path"], table["frame"], whole_files, strict=True):
        if len(task) >= (_TASK_FRAMES if task and task[-1].path == path else _TASK_ROWS):
            yield task
            task = []
        task.append(_Row(path, int(frame), whole_file))
    if task:
        yield task


def _run[T](task: list[_Row], work: Callable[[Scan], T]) -> list[T | ScanError]:
    results: list[T | ScanError] = []
    for path, group in groupby(task, attrgetter("path")):
        rows = list(group)
        if os.path.isdir(path) and os.access(path, os.R_OK):  # noqa: PTH112
            results += [VolumeLabelError(path, ONE_LABEL.format("a folder of"))] * len(rows)
            continue
        try:
            with open_source(path) as source:
                results += [_read(source, row, work) for row in rows]
        except ScanError as error:
            results += [_detached(error)] * len(rows)
    return results


def _read[T](source: OpenSource, row: _Row, work: Callable[[Scan], T]) -> T | ScanError:
    if row.whole_file and len(source.frames) > 1:
        return VolumeLabelError(source.path, ONE_LABEL.format(f"a volume of {len(source.frames)}"))
    try:
        return work(source.read(row.frame))
    except ScanError as error:
        return _detached(error)


def _detached(error: ScanError) -> ScanError:
    """The error without its traceback, which would keep the file's bytes in memory."""
    return type(error)(error.path, error.cause)
