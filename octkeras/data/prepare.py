"""All that happens to a scan between decoding and the graph, in training and prediction alike."""

import cv2
import numpy as np

from octkeras.contract import Enhancement

CLAHE_CLIP_LIMIT = 2.0
CLAHE_TILES = (8, 8)
GAMMA = 1.2  # out = in ** (1 / GAMMA), which lifts the dim inner layers
UNSHARP_SIGMA = 1.0
UNSHARP_AMOUNT = 0.5

_GAMMA_TABLE = np.rint(255 * np.linspace(0, 1, 256) ** (1 / GAMMA)).astype(np.uint8)


def prepare(
    pixels: np.ndarray, size: tuple[int, int], enhancement: Enhancement = "none"
) -> np.ndarray:
    """Resize a scan by area averaging, then enhance it.

    Only OpenCV calls are used, so that a C++ client can repeat them pixel for pixel.

    Args:
        pixels: uint8 `[H, W]`, as `read_scans` gives it.
        size: Height and width of the model's input.

    Returns:
        uint8 `[height, width, 1]`.
    """
    height, width = size
    pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    for step in _STEPS[enhancement]:
        pixels = step(pixels)
    return pixels[..., np.newaxis]


def _clahe(pixels: np.ndarray) -> np.ndarray:
    # A new object each time: OpenCV's keeps buffers, so threads cannot share one.
    return cv2.createCLAHE(CLAHE_CLIP_LIMIT, CLAHE_TILES).apply(pixels)


def _gamma(pixels: np.ndarray) -> np.ndarray:
    return cv2.LUT(pixels, _GAMMA_TABLE)


def _unsharp(pixels: np.ndarray) -> np.ndarray:
    blurred = cv2.GaussianBlur(pixels, (0, 0), UNSHARP_SIGMA)
    return cv2.addWeighted(pixels, 1 + UNSHARP_AMOUNT, blurred, -UNSHARP_AMOUNT, 0)


_STEPS = {
    "none": (),
    "clahe": (_clahe,),
    "clahe-gamma": (_clahe, _gamma),
    "clahe-gamma-unsharp": (_clahe, _gamma, _unsharp),
}
