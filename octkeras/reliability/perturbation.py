"""Changes that leave a scan as readable as it was, and so should not get it rejected."""

import cv2
import numpy as np


def harmless_change(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What exporting may do to a uint8 scan: mirror it, soften it, or shift its brightness."""
    shape = scan.shape
    if rng.random() < 0.5:
        scan = cv2.flip(scan, 1)
    if rng.random() < 0.3:
        scan = cv2.GaussianBlur(scan, (0, 0), rng.uniform(0.3, 0.65))
    if rng.random() < 0.5:
        scan = cv2.convertScaleAbs(scan, alpha=rng.uniform(0.8, 1.2))
    return scan.reshape(shape)  # OpenCV drops a last axis of 1
