"""The one reader that training and prediction share: any source in, 8-bit grey B-scans out."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from octkeras.contract import OctkerasError
from octkeras.data.folders import walk
from octkeras.data.formats.arrays import open_array
from octkeras.data.formats.detection import SIGNATURE_BYTES, reader_for
from octkeras.data.formats.frames import MAX_FILE_BYTES, Frame, NoBScanError, Tags, UnreadableError
from octkeras.data.pictures import b_scan_of

_SMALL_BYTES = 2**22


@dataclass(frozen=True, eq=False)
class Scan:
    """One decoded B-scan.

    Attributes:
        path: The path as it was given, an upload's name, or "array".
        frame: Its place in the file, from 0.
        pixels: uint8 `[H, W]`, upright, white on black and at its own size.
        tags: From the file, an export's XML or a CSV's columns.
        frames: How many B-scans the file holds.
        note: What was done to the picture to make it so.
        marked: It had lines drawn along it, or was in false colour.
    """

    path: str
    frame: int
    pixels: np.ndarray = field(repr=False)
    tags: Tags = field(default_factory=Tags)
    frames: int = 1
    note: str = ""
    marked: bool = False

    @property
    def patient(self) -> str | None:
        return self.tags.patient

    @property
    def eye(self) -> str | None:
        return self.tags.eye

    @property
    def study(self) -> str | None:
        return self.tags.study


@dataclass(frozen=True)
class Upload:
    """A file held in memory. Reading it writes nothing to disk."""

    name: str
    content: bytes = field(repr=False)


class ScanError(OctkerasError):
    """A source that cannot be read, with its `path` and the `cause`."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


type Source = str | os.PathLike[str] | np.ndarray | Upload


class PassedOver(ScanError):
    """A sound file that holds no B-scan, such as an export's fundus image."""


def is_small(source: Source) -> bool:
    """Whether a source is a file of about one B-scan's size."""
    if isinstance(source, Upload):
        return len(source.content) <= _SMALL_BYTES
    try:
        return isinstance(source, str | os.PathLike) and Path(source).stat().st_size <= _SMALL_BYTES
    except OSError, ValueError:  # reading it will tell what is wrong
        return False


def read_scans(source: Source) -> Iterator[Scan]:
    """Decode the B-scans of one file or array, one at a time. Threads may call it at once.

    Raises:
        ScanError: For every fault of the source, which may be met after some good frames.

    Example:
        >>> [scan.pixels.shape for scan in read_scans(np.zeros((2, 496, 512), np.uint16))]
        [(496, 512), (496, 512)]
    """
    with open_source(source) as opened:
        for frame in range(len(opened.frames)):
            yield opened.read(frame)


@dataclass(frozen=True)
class OpenSource:
    """A source whose header has been read, and whose frames can be decoded in any order."""

    path: str
    frames: list[Frame]

    def read(self, index: int) -> Scan:
        count = len(self.frames)
        if not 0 <= index < count:
            raise ScanError(
                self.path, f"it has no frame {index}. Its frames are numbered 0 to {count - 1}."
            )
        frame = self.frames[index]
        with _blaming(self.path):
            pixels, note, marked = b_scan_of(frame.decode())
        return Scan(self.path, index, pixels, frame.tags, count, note, marked)


@contextmanager
def open_source(source: Source) -> Iterator[OpenSource]:
    """Read a source's header and check it against the limits, without decoding any pixels."""
    name = name_of(source)
    with ExitStack() as stack:
        with _blaming(name):
            if isinstance(source, np.ndarray):
                frames = open_array(source)
            else:
                frames = _frames(stack.enter_context(open_stream(source)), name)
        yield OpenSource(name, frames)


def name_of(source: Source) -> str:
    if isinstance(source, np.ndarray):
        return "array"
    if isinstance(source, Upload):
        return source.name
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    raise ScanError(type(source).__name__, "a scan is a path, a NumPy array or an Upload.")


def open_stream(source: str | os.PathLike[str] | Upload) -> BinaryIO:
    if isinstance(source, Upload):
        return io.BytesIO(source.content)
    mode = os.stat(source).st_mode  # noqa: PTH116  "" is not "."
    if stat.S_ISDIR(mode):
        holds_scans = any(path != os.fspath(source) for path in walk(os.fspath(source)))
        os.scandir(source).close()  # raises the cause, if the folder is locked
        raise UnreadableError("it is a folder." if holds_scans else "the folder holds no scans.")
    if not stat.S_ISREG(mode):
        raise UnreadableError("it is a pipe or a device, not a file.")
    return Path(source).open("rb")


def _frames(stream: BinaryIO, name: str) -> list[Frame]:
    size = stream.seek(0, io.SEEK_END)
    if size == 0:
        raise UnreadableError("the file is empty.")
    if size > MAX_FILE_BYTES:
        raise UnreadableError(
            f"its {size:,} bytes are over the limit of {MAX_FILE_BYTES:,}. "
            "Export one volume a file."
        )
    stream.seek(0)
    reader = reader_for(stream.read(SIGNATURE_BYTES), name)
    stream.seek(0)
    if not (frames := reader(stream)):
        raise UnreadableError("it holds no B-scan.")
    return frames


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except NoBScanError as error:
        raise PassedOver(path, str(error)) from error
    except UnreadableError as error:
        raise ScanError(path, str(error)) from error
    except Exception as error:  # decoders meet bad bytes with every kind of exception
        if isinstance(error, OSError) and error.strerror:
            raise ScanError(path, f"{error.strerror.lower()}.") from error
        detail = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        cause = f"it is damaged or cut short ({detail}). Copy or export it again."
        raise ScanError(path, cause) from error
