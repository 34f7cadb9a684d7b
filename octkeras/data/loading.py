"""Decoding a data set."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from tqdm import tqdm

from octkeras.contract import Enhancement
from octkeras.data.prepare import prepare
from octkeras.data.scans import Scan, ScanError, read_scans


@dataclass(frozen=True)
class LoadedScans:
    table: pd.DataFrame
    pixels: np.ndarray
    errors: tuple[ScanError, ...]


def pixel_hash(pixels: np.ndarray) -> str:
    """Name a scan by its decoded pixels, whatever file they came from."""
    digest = hashlib.sha256(np.array(pixels.shape, "<u4").tobytes())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]


def stream_scans(table: pd.DataFrame) -> Iterator[Scan | ScanError]:
    for path in table["path"]:
        try:
            yield next(read_scans(path))
        except ScanError as error:
            yield error


def load_scans(
    table: pd.DataFrame, size: tuple[int, int], enhancement: Enhancement = "none"
) -> LoadedScans:
    pixels = np.empty((len(table), *size, 1), np.uint8)
    rows: list[int] = []
    hashes, errors = [], []
    for row, scan in enumerate(
        tqdm(stream_scans(table), total=len(table), disable=None, leave=False)
    ):
        if isinstance(scan, ScanError):
            errors.append(scan)
            continue
        pixels[len(rows)] = prepare(scan.pixels, size, enhancement)
        rows.append(row)
        hashes.append(pixel_hash(scan.pixels))
    table = table.iloc[rows].reset_index(drop=True).assign(hash=hashes)
    table["copy_group"] = pd.factorize(table["hash"])[0]
    return LoadedScans(table, pixels[: len(rows)], tuple(errors))
