"""The one reader that training and prediction share: any source in, 8-bit grey B-scans out."""

import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from octkeras.contract import OctkerasError


@dataclass(frozen=True)
class Scan:
    path: str
    frame: int
    pixels: np.ndarray
    patient: str | None = None
    eye: str | None = None
    study: str | None = None
    frames: int = 1


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes


class ScanError(OctkerasError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.path = path
        self.cause = cause


Source = str | os.PathLike[str] | np.ndarray | Upload


def find_sources(sources: Iterable[Source]) -> Iterator[Source]:
    for source in sources:
        if isinstance(source, np.ndarray | Upload) or not Path(source).is_dir():
            yield source
        else:
            files = sorted(p for p in Path(source).rglob("*") if p.is_file() and p.name[0] != ".")
            yield from map(str, files or [source])


def read_scans(source: Source) -> Iterator[Scan]:
    if isinstance(source, np.ndarray):
        yield Scan("array", 0, source)
        return
    name = source.name if isinstance(source, Upload) else os.fspath(source)
    try:
        with Image.open(
            io.BytesIO(source.content) if isinstance(source, Upload) else name
        ) as image:
            pixels = np.asarray(image.convert("L"))
    except OSError as error:
        raise ScanError(name, str(error)) from error
    yield Scan(name, 0, pixels)
