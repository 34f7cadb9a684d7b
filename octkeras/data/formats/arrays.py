"""NumPy arrays, and the reduction to 8-bit grey through which every other format's pixels pass."""

from functools import partial

import cv2
import numpy as np

from octkeras.data.formats.frames import Frame, UnreadableError, check_size

_CHANNELS = (1, 2, 3, 4)  # grey, grey with alpha, RGB, RGBA
_DEPTHS = (8, 12, 16)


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
    scale = full_scale(volume)  # one for all frames, or a blink would be brightened
    return [Frame(partial(to_grey, frame, scale)) for frame in volume]


def full_scale(pixels: np.ndarray) -> int:
    """Tell the range of pixels whose container does not state one: 1, 2**8, 2**12 or 2**16.

    Exporters put 8-bit and 12-bit values in 16-bit files without saying so, and read as 16-bit
    those would be all but black. The range is never stretched to the scan's own brightest pixel.
    """
    if pixels.dtype == np.uint8:
        return 2**8
    if pixels.dtype.kind not in "uif":
        raise UnreadableError(f"its pixels are of type {pixels.dtype}. Give grey levels.")
    low, high = pixels.min().item(), pixels.max().item()
    if not 0 <= low <= high < 2**16:
        raise UnreadableError(
            f"its values run from {low:g} to {high:g}. Give display values: integers of up to "
            "16 bits, or floats from 0 to 1."
        )
    if pixels.dtype.kind == "f" and high < 2:  # interpolation overshoots 1 a little
        return 1
    return next(2**bits for bits in _DEPTHS if high < 2**bits)


def to_grey(pixels: np.ndarray, scale: int | None = None) -> np.ndarray:
    """Reduce `[H, W]` or `[H, W, channels]` to uint8 `[H, W]`. Alpha is ignored, as OpenCV does."""
    scale = scale or full_scale(pixels)
    if scale == 1:
        pixels = np.rint(pixels.clip(0, 1) * 255.0)
    elif scale != 2**8 or pixels.dtype != np.uint8:
        # Flooring undoes both ways of widening a byte: shifting it, and stretching it to the range.
        pixels = np.floor(pixels.astype(np.float32) * (2**8 / scale)).clip(0, 255)
    pixels = np.ascontiguousarray(pixels, np.uint8)
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[-1] < 3:
        return np.ascontiguousarray(pixels[..., 0])
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
