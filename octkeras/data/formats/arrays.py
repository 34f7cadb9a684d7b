"""NumPy arrays, in memory or as `.npy` files."""

import io
import math
from functools import partial
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from octkeras.data.formats.depth import full_scale, to_bytes
from octkeras.data.formats.frames import Frame, UnreadableError, check_size

_CHANNELS = (1, 2, 3, 4)  # grey, grey with alpha, RGB, RGBA


def open_array(array: np.ndarray) -> list[Frame]:
    """Take `[H, W]` or `[frames, H, W]`, with or without a last axis of channels."""
    single = array.ndim == 2 or (array.ndim == 3 and array.shape[-1] in _CHANNELS)
    volume = array[np.newaxis] if single else array
    if not (volume.ndim == 3 or (volume.ndim == 4 and volume.shape[-1] in _CHANNELS)):
        raise UnreadableError(
            f"its shape is {array.shape}. Give [height, width] or [frames, height, width], "
            "with any channels last."
        )
    frames, height, width = volume.shape[:3]
    check_size(height, width, frames)
    volume = volume.astype(volume.dtype.newbyteorder("="), copy=False)
    scale = full_scale(volume)
    return [Frame(partial(to_bytes, frame, scale)) for frame in volume]


def open_npy(stream: BinaryIO) -> list[Frame]:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    version = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, _, kind = read_header(stream)
    if kind.hasobject:
        raise UnreadableError(
            "it holds pickled objects, which are never loaded. Save plain numbers."
        )
    if math.prod(shape) * kind.itemsize > size:
        raise UnreadableError("it ends before its pixels do. Copy or export it again.")
    stream.seek(0)
    return open_array(np.load(stream, allow_pickle=False))
