"""The reduction to 8 bits, through which the pixels of every format pass."""

from collections.abc import Iterable

import cv2
import numpy as np

from octkeras.data.formats.frames import UnreadableError

_DEPTHS = (8, 10, 12, 14, 16)
_COLOURED = 40  # between a pixel's channels: past any tint or JPEG fringe
_OVERSHOOT = 1.125  # interpolation carries values a little past the top of their range
_WHITE = 2**16 - 1


def full_scale(frames: Iterable[np.ndarray]) -> int:
    """Tell the range of frames whose container states none: 1, or a power of two.

    Exporters put values of 8 to 14 bits in 16-bit files without saying so. A B-scan's brightest
    pixel is near the top of its range, so the range is the smallest that holds that pixel. The
    frames of a volume share one, or a blink would be brightened.
    """
    peak, floats, widened = 0.0, False, True
    for frame in frames:
        if frame.dtype == np.uint8:
            return 2**8
        pixels = _without_alpha(frame)
        peak, floats = max(peak, _peak(pixels)), pixels.dtype.kind == "f"
        if frame.dtype == np.uint16 and peak >= 2**15:  # no later frame can change the answer
            break
        widened = widened and _is_widened(pixels)
    if floats and peak < 2:
        return 1
    if widened and peak >= 2**9:  # bytes spread over 16 bits, however dim
        return 2**16
    if 2**14 * _OVERSHOOT < peak < 2**15:
        return 2**15
    bits = next(bits for bits in _DEPTHS if peak <= 2**bits * _OVERSHOOT)
    if 8 < bits < 16 and peak < 2 ** (bits - 1):
        raise UnreadableError(
            f"its brightest value is {peak:g}, so it may be a bright {bits - 1}-bit scan or a dim "
            f"{bits}-bit one. Export it with 8 bits, or as DICOM with its true BitsStored."
        )
    return 2**bits


def to_bytes(pixels: np.ndarray, scale: int | None = None) -> np.ndarray:
    """Reduce `[H, W]` or `[H, W, channels]` to uint8: grey, or RGB if it has colours.

    Alpha is ignored, as OpenCV does.
    """
    scale = scale or full_scale([pixels])
    pixels = _without_alpha(pixels)
    # Flooring undoes both ways of widening a byte: shifting it, and stretching it to the range.
    if scale == 1:
        pixels = np.rint(pixels.clip(0, 1) * 255.0)
    elif pixels.dtype == np.uint16 and scale >= 2**8:
        pixels = (pixels // (scale // 2**8)).clip(0, 255)
    elif pixels.dtype != np.uint8 or scale != 2**8:
        pixels = (pixels.astype(np.float32) * (2**8 / scale)).clip(0, 255)
    pixels = np.ascontiguousarray(pixels, np.uint8)
    if pixels.ndim == 2 or coloured(pixels).any():
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def coloured(rgb: np.ndarray) -> np.ndarray:
    """bool `[H, W]`."""
    red, green, blue = cv2.split(rgb)
    return cv2.max(cv2.absdiff(red, green), cv2.absdiff(blue, green)) > _COLOURED


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    return pixels[..., 0] if pixels.shape[-1] < 3 else pixels[..., :3]


def _peak(pixels: np.ndarray) -> float:
    """The brightest value, apart from margins and captions drawn in the container's white."""
    if pixels.dtype.kind not in "uif":
        raise UnreadableError(f"its pixels are of type {pixels.dtype}. Give grey levels.")
    low, high = pixels.min().item(), pixels.max().item()
    if not 0 <= low <= high <= _WHITE:
        raise UnreadableError(
            f"its values run from {low:g} to {high:g}. Give display values: integers of up to "
            "16 bits, or floats from 0 to 1."
        )
    return (pixels * (pixels < _WHITE)).max().item() if high == _WHITE else high


def _is_widened(pixels: np.ndarray) -> bool:
    steps = np.array([256, 257], np.uint16)
    # The first row settles nearly every scan.
    return any(not (pixels[0] % step).any() and not (pixels % step).any() for step in steps)
