"""NumPy arrays."""

from functools import partial

import numpy as np

from octkeras.data.formats.depth import full_scale, to_grey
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
    scale = full_scale(volume)
    return [Frame(partial(to_grey, frame, scale)) for frame in volume]
