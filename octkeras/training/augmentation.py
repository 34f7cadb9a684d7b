"""Random changes to one uint8 scan `[height, width]`, in OpenCV, which releases the GIL."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

Augmentation = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def paper(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """DAVis-Net's: a mirror, 10 degrees, 15% of brightness and of contrast, and noise of 0.02."""
    scan = _warp(scan, mirror=rng.random() < 0.5, degrees=rng.uniform(-10, 10))
    brightness, contrast = rng.uniform(0.85, 1.15, 2)
    offset = brightness * (1 - contrast) * cv2.mean(scan)[0]
    return _shade(scan, rng, gain=brightness * contrast, offset=offset, noise=0.02)


def scanners(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What differs between devices: field of view, depth, margins, display curve and speckle."""
    scan = _warp(
        scan,
        mirror=rng.random() < 0.5,
        degrees=rng.uniform(-10, 10),
        # Zooming in stays mild, so that a lesion near the edge is not cut off its label.
        zoom=(np.exp(rng.uniform(-0.35, 0.2)), np.exp(rng.uniform(-0.25, 0.45))),
        shift=(rng.uniform(-0.05, 0.05), rng.uniform(-0.12, 0.12)),
        margin=int(rng.choice([0, 255, np.median(scan[::4, ::4])])),
    )
    if rng.random() < 0.3:
        scan = cv2.GaussianBlur(scan, (0, 0), rng.uniform(0.3, 0.8))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.4, 0.4))
    scan = cv2.LUT(scan, curve.round().astype(np.uint8))
    gain, offset, noise = rng.uniform(0.75, 1.3), rng.uniform(-20, 20), rng.uniform(0, 0.2) ** 2
    return _shade(scan, rng, gain=gain, offset=offset, noise=noise)


def cutmix(
    scan: np.ndarray, other: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Paste a box of `other` on `scan`. Also returns the share of the area that was pasted."""
    sides = np.array(scan.shape)
    centre, half = rng.uniform(0, sides), sides * np.sqrt(rng.random()) / 2
    (top, left), (bottom, right) = np.clip([centre - half, centre + half], 0, sides).astype(int)
    mixed = scan.copy()
    mixed[top:bottom, left:right] = other[top:bottom, left:right]
    return mixed, (bottom - top) * (right - left) / scan.size


AUGMENTATIONS: dict[str, Augmentation] = {
    "none": lambda scan, rng: scan,
    "paper": paper,
    "scanners": scanners,
}


def _warp(
    scan: np.ndarray,
    *,
    mirror: bool,
    degrees: float,
    zoom: tuple[float, float] = (1, 1),
    shift: tuple[float, float] = (0, 0),
    margin: int = 0,
) -> np.ndarray:
    height, width = scan.shape
    centre = np.array([width - 1, height - 1]) / 2
    linear = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] * zoom * (-1 if mirror else 1, 1)
    matrix = np.column_stack([linear, centre - linear @ centre + np.multiply(shift, 2 * centre)])
    return cv2.warpAffine(scan, matrix, (width, height), borderValue=(margin,))


def _shade(
    scan: np.ndarray, rng: np.random.Generator, *, gain: float, offset: float, noise: float
) -> np.ndarray:
    bank = _noise_bank(scan.size)
    start = rng.integers(len(bank) - scan.size)
    grain = bank[start : start + scan.size].reshape(scan.shape)
    weight = noise * 255 / 32
    return cv2.addWeighted(scan, gain, grain, weight, offset - 128 * weight)


@cache
def _noise_bank(pixels: int) -> np.ndarray:
    """Gaussian bytes of mean 128 and deviation 32. A window on these is far cheaper than a draw."""
    noise = np.random.default_rng(0).normal(128, 32, pixels + 2**21)
    return noise.round().clip(0, 255).astype(np.uint8)
