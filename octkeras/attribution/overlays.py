"""Heatmaps painted on scans."""

import cv2
import numpy as np

_OPACITY = 0.55  # at the peak: the retina's layers must still show through

# For each of 256 levels of heat: how much of the scan is kept, and the colour that is added.
_LEVELS = np.arange(256, dtype=np.uint8)[:, None]
_ALPHA = _OPACITY * np.sqrt(_LEVELS / 255)
_KEPT = np.rint(255 * (1 - _ALPHA)).astype(np.uint8)
_PLASMA = cv2.applyColorMap(_LEVELS, cv2.COLORMAP_PLASMA)[..., ::-1]
_ADDED = np.rint(_ALPHA[..., None] * _PLASMA).astype(np.uint8)


def overlay(pixels: np.ndarray, heatmap: np.ndarray) -> np.ndarray:
    """Paint a heatmap on a scan, at the scan's own size.

    The colours run from blue through magenta to yellow and grow steadily lighter, so their
    order survives colour blindness. Where the heatmap is 0, the scan is untouched.

    Args:
        pixels: uint8 [height, width].
        heatmap: float [rows, columns] from 0 to 1. It is not rescaled, so a faint map looks faint.

    Returns:
        uint8 [height, width, 3], RGB.
    """
    height, width = pixels.shape
    heat = np.nan_to_num(np.asarray(heatmap, np.float32)).clip(0, 1)
    levels = cv2.convertScaleAbs(cv2.resize(heat, (width, height)), alpha=255)
    kept = cv2.multiply(pixels, cv2.LUT(levels, _KEPT), scale=1 / 255)
    return cv2.add(cv2.merge([kept] * 3), cv2.LUT(cv2.merge([levels] * 3), _ADDED))


def png_bytes(image: np.ndarray, *, fast: bool = False) -> bytes:
    """Encode uint8 [height, width] or RGB [height, width, 3] as a PNG file.

    Args:
        fast: Take a fraction of the time, for a larger file.
    """
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    return cv2.imencode(".png", bgr, [] if fast else [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes()
