"""Decoding a data set once, into the array that training reads and the table that splits it."""

import logging
import math
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from tqdm import tqdm

from octkeras.contract import Enhancement, Metadata, OctkerasError
from octkeras.data.copies import copy_groups, fingerprint, pixel_hash, sketch
from octkeras.data.decoding import ONE_LABEL, VolumeLabelError, map_scans
from octkeras.data.entries import patient_of_source
from octkeras.data.prepare import prepare
from octkeras.data.scans import PassedOver, Scan, ScanError

log = logging.getLogger(__name__)
RAM_SHARE = 0.25
MAX_RAM_BYTES = 2**31
"""Pixels beyond either of these go to a temporary file, which the system caches as it can."""


@dataclass(frozen=True, eq=False)
class LoadedScans:
    """A decoded data set.

    Attributes:
        table: The readable rows, indexed from 0, with `hash`, `sketch` and `copy_group` added, and
            patients from the files' tags where none was listed.
        pixels: uint8 `[rows, height, width, 1]`, in the order of `table`.
        errors: What kept the other rows out.
    """

    table: pd.DataFrame
    pixels: np.ndarray
    errors: tuple[ScanError, ...]


@dataclass(frozen=True, eq=False)
class Identity:
    """What is kept of a scan to tell whose it is and what it is a copy of."""

    hash: str
    fingerprint: bytes
    patient: str
    note: str = ""
    marked: bool = False

    @classmethod
    def of(cls, scan: Scan, *, stored: bool = True) -> Identity:
        return cls(
            pixel_hash(scan.pixels, stored=stored),
            fingerprint(scan.pixels),
            scan.tags.patient or "",
            scan.note,
            scan.marked,
        )


def load_scans(
    table: pd.DataFrame, size: tuple[int, int], enhancement: Enhancement = "none"
) -> LoadedScans:
    """Decode and prepare every row of a listed data set.

    Raises:
        OctkerasError: If a label is on a whole volume, or if no row can be read.
    """
    if "of_eye" in table and table["of_eye"].any():
        raise VolumeLabelError(table["path"][table["of_eye"]].iloc[0], ONE_LABEL.format("an eye's"))
    pixels = _allocate((len(table), *size, 1))
    identities: dict[int, Identity] = {}
    errors, passed_over = list[ScanError](), list[ScanError]()

    def work(scan: Scan) -> tuple[Identity, np.ndarray]:
        return Identity.of(scan), prepare(scan.pixels, size, enhancement)

    for row, result in enumerate(progress(table, work)):
        if isinstance(result, VolumeLabelError):
            raise result
        if isinstance(result, PassedOver):
            passed_over.append(result)
        elif isinstance(result, ScanError):
            errors.append(result)
        else:
            identity, pixels[len(identities)] = result
            identities[row] = identity
    if (unread := errors + passed_over) and not identities:
        raise OctkerasError(f"None of the {len(unread):,} scans can be read. {unread[0]}")
    if passed_over:
        log.info("Passed over %d files that hold no B-scan.", len(passed_over))
    return LoadedScans(with_sketches(table, identities), pixels[: len(identities)], tuple(errors))


def load_unless_of_eyes(table: pd.DataFrame, model: Metadata, by: str | None) -> LoadedScans | None:
    """`load_scans` for a model, or None if `by` or the data say that the labels are of eyes."""
    if by not in (None, "scan", "eye"):
        raise OctkerasError(f"by must be 'scan' or 'eye', not {by!r}.")
    with suppress(*[VolumeLabelError] * (by is None)):
        return None if by == "eye" else load_scans(table, model.size, model.enhancement)
    return None


def with_sketches(table: pd.DataFrame, identities: dict[int, Identity]) -> pd.DataFrame:
    """`identify`, and what a run's record is matched by."""
    sketches = sketch([identity.fingerprint for identity in identities.values()])
    return identify(table, identities).assign(sketch=[row.tobytes().hex() for row in sketches])


def identify(table: pd.DataFrame, identities: dict[int, Identity]) -> pd.DataFrame:
    """Keep the rows at the given positions, and add what decoding them has told."""
    table = table.iloc[list(identities)].reset_index(drop=True)
    found = identities.values()
    hashes = [identity.hash for identity in found]
    sources = table.get("source", [""] * len(table))
    tagged = map(patient_of_source, sources, (identity.patient for identity in found), strict=True)
    return table.drop(columns="whole_file", errors="ignore").assign(
        patient=[listed or tag for listed, tag in zip(table["patient"], tagged, strict=True)],
        hash=hashes,
        note=[identity.note for identity in found],
        marked=[identity.marked for identity in found],
        copy_group=copy_groups(hashes, [identity.fingerprint for identity in found]),
    )


def progress(table: pd.DataFrame, work: Callable[[Scan], object]) -> tqdm:
    """`map_scans`, with a bar where standard error is a terminal."""
    results = map_scans(table, work)
    return tqdm(results, "Reading", len(table), unit="scan", disable=None, leave=False)


def _allocate(shape: tuple[int, ...]) -> np.ndarray:
    size = math.prod(shape)
    if size <= min(MAX_RAM_BYTES, RAM_SHARE * _ram()):
        return np.empty(shape, np.uint8)
    try:
        with tempfile.TemporaryFile() as file:  # it has no name, and goes when the array does
            if hasattr(os, "posix_fallocate"):  # or a full disk would be a bus error later
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, np.uint8, "w+", shape=shape)
    except OSError as error:
        raise OctkerasError(
            f"The decoded scans need {size / 1e9:.1f} GB in {tempfile.gettempdir()}: "
            f"{error.strerror}. Set TMPDIR to a folder with room."
        ) from error


def _ram() -> float:
    if not hasattr(os, "sysconf"):  # Windows
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
