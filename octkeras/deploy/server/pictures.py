"""Scans as a browser can show them, whatever their format was."""

import base64

import cv2
import numpy as np

from octkeras.attribution.overlays import overlay

LONGEST_SIDE = 1536  # a Spectralis B-scan at high resolution is not reduced
QUALITY = 90


def pictures_of(pixels: np.ndarray, heatmap: np.ndarray | None) -> dict[str, str | None]:
    """The scan as `picture`, and under its heatmap as `overlay`, each a JPEG data URL."""
    if (scale := LONGEST_SIDE / max(pixels.shape)) < 1:
        height, width = (max(1, round(side * scale)) for side in pixels.shape)
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    painted = None if heatmap is None else _data_url(overlay(pixels, heatmap)[..., ::-1])
    return {"picture": _data_url(pixels), "overlay": painted}


def _data_url(grey_or_bgr: np.ndarray) -> str:
    _, jpeg = cv2.imencode(".jpg", grey_or_bgr, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
