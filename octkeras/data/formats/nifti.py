"""NIfTI volumes, plain or gzipped."""

import gzip
from typing import Any, BinaryIO

import cv2
import nibabel
import numpy as np

from octkeras.data.formats.arrays import open_array
from octkeras.data.formats.frames import Frame, UnreadableError, check_size


def open_nifti(stream: BinaryIO) -> list[Frame]:
    """The format does not say which axis is which, so the shortest one counts the frames."""
    is_packed = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    source: Any = gzip.GzipFile(fileobj=stream) if is_packed else stream
    head = source.read(348)
    source.seek(0)
    if head[344:347] != b"n+1" and head[4:7] != b"n+2":
        raise UnreadableError("it is an archive, and not NIfTI. Unpack it.")
    image = (nibabel.Nifti1Image if head[344:347] == b"n+1" else nibabel.Nifti2Image).from_stream(
        source
    )
    shape = (*image.shape, 1)[:3]
    if np.prod(shape) != np.prod(image.shape):
        raise UnreadableError(f"its shape is {image.shape}. Give one volume a file.")
    check_size(*sorted(shape, reverse=True))
    volume = np.asanyarray(image.dataobj).reshape(shape).T  # as ITK writes it: frames, depth, width
    volume = np.moveaxis(volume, int(np.argmin(volume.shape)), 0)
    return open_array(volume.swapaxes(1, 2) if _on_its_side(volume[len(volume) // 2]) else volume)


def _on_its_side(frame: np.ndarray) -> bool:
    """A retina's layers change far faster with depth than across."""
    coarse = cv2.resize(frame.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)
    down, across = (np.abs(np.diff(coarse, axis=axis)).mean() for axis in (0, 1))
    return bool(across > 1.2 * down)
