"""Heatmaps painted on scans."""

import io

import cv2
import numpy as np
from PIL import Image

_OPACITY = 0.55  # at the peak: the retina's layers must still show through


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
    heat = cv2.resize(heat, (width, height), interpolation=cv2.INTER_LINEAR)
    bgr = cv2.applyColorMap(np.rint(255 * heat).astype(np.uint8), cv2.COLORMAP_PLASMA)
    opacity = _OPACITY * np.sqrt(heat)[..., None]
    return np.rint((1 - opacity) * pixels[..., None] + opacity * bgr[..., ::-1]).astype(np.uint8)


def png_bytes(image: np.ndarray, *, fast: bool = False) -> bytes:
    """Encode uint8 [height, width] or RGB [height, width, 3] as a PNG file.

    Args:
        fast: Take a third of the time, for a file half as large again.
    """
    file = io.BytesIO()
    Image.fromarray(image).save(file, "PNG", compress_level=1 if fast else 6)
    return file.getvalue()
