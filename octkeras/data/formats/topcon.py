"""Topcon's `.fda`: named chunks, one of which holds the B-scans as the device displays them.

The layout is the one that oct-converter reads. That package is not used, because version 0.7 calls
`np.fromstring` on bytes, which NumPy has removed, and installs a second OpenCV over the first.
"""

import io
import struct
from functools import partial
from typing import BinaryIO

import numpy as np
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from octkeras.data.formats.depth import to_bytes
from octkeras.data.formats.frames import Frame, Tags, UnreadableError, check_size, text_from
from octkeras.data.formats.jpeg import open_jpeg

_FILE_HEADER = 15
_MAX_CHUNKS = 10_000
_SIZES = struct.Struct("<9x3I4x")  # width, height, frames
_EYES = {b"\0": "R", b"\1": "L"}


def open_fda(stream: BinaryIO) -> list[Frame]:
    chunks = _find_chunks(stream)
    if b"@IMG_JPEG" not in chunks:
        raise UnreadableError("this .fda file holds no display B-scans. Export it as DICOM.")

    def field(chunk: bytes, size: int) -> bytes:
        if chunk not in chunks:
            return b""
        stream.seek(chunks[chunk])
        return stream.read(size)

    patient = text_from(field(b"@PATIENT_INFO_02", 32))
    eye = _EYES.get(field(b"@CAPTURE_INFO_02", 1))
    width, height, count = _SIZES.unpack(field(b"@IMG_JPEG", _SIZES.size))
    check_size(height, width, count)
    frames = []
    for _ in range(count):
        size = _length(stream)
        frames.append(
            Frame(
                partial(_decode, stream, stream.tell(), size), Tags(patient, eye, device="Topcon")
            )
        )
        stream.seek(size, io.SEEK_CUR)
    return frames


def open_fds(stream: BinaryIO) -> list[Frame]:
    raise UnreadableError("Topcon's .fds has no display values. Export it as .fda, or as DICOM.")


def _find_chunks(stream: BinaryIO) -> dict[bytes, int]:
    """Map each chunk's name to where its content starts."""
    stream.seek(_FILE_HEADER)
    chunks: dict[bytes, int] = {}
    for _ in range(_MAX_CHUNKS):
        if (name_size := stream.read(1)) == b"\0":
            return chunks
        if not name_size:
            break
        name, size = stream.read(name_size[0]), _length(stream)
        chunks.setdefault(name, stream.tell())
        stream.seek(size, io.SEEK_CUR)
    raise UnreadableError("its chunks do not come to an end. Copy or export it again.")


def _length(stream: BinaryIO) -> int:
    return struct.unpack("<I", stream.read(4))[0]


def _decode(stream: BinaryIO, start: int, size: int) -> np.ndarray:
    stream.seek(start)
    content = stream.read(size)
    if content.startswith(b"\xff\xd8"):
        return open_jpeg(io.BytesIO(content))[0].decode()
    image = Jpeg2KImageFile(io.BytesIO(content))
    check_size(image.height, image.width)
    return to_bytes(np.asarray(image))
