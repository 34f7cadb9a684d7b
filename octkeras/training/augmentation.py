"""Random changes to one uint8 scan `[height, width]`, in OpenCV, which releases the GIL."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from octkeras.data.restyling import restyle

type Augmentation = Callable[[np.ndarray, np.random.Generator, bool], np.ndarray]
"""Takes a scan, its randomness, and whether it is healthy."""


def paper(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """DAVis-Net's: a mirror, 10 degrees, 15% of brightness and of contrast, and noise of 0.02."""
    scan = cv2.flip(scan, 1) if rng.random() < 0.5 else scan
    height, width = scan.shape
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), rng.uniform(-10, 10), 1)
    scan = cv2.warpAffine(scan, turn, (width, height))
    brightness, contrast = rng.uniform(0.85, 1.15, 2)
    offset = brightness * (1 - contrast) * cv2.mean(scan)[0]
    return _shade(scan, rng, gain=brightness * contrast, offset=offset, noise=0.02)


def scanners(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What differs between devices: field of view, depth, margins, display curve and speckle."""
    scan = cv2.flip(scan, 1) if rng.random() < 0.5 else scan
    if rng.random() < 0.8:
        scan = _reframe(scan, rng)
    if rng.random() < 0.25:
        scan = cv2.GaussianBlur(scan, (0, 0), rng.uniform(0.3, 0.8))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.3, 0.3))
    scan = cv2.LUT(scan, curve.round().astype(np.uint8))
    gain, offset, noise = rng.uniform(0.8, 1.25), rng.uniform(-15, 15), rng.uniform(0, 0.2) ** 2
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
    "none": lambda scan, rng, healthy: scan,
    "paper": lambda scan, rng, healthy: paper(scan, rng),
    "scanners": lambda scan, rng, healthy: scanners(scan, rng),
    "clinics": lambda scan, rng, healthy: restyle(scan, rng, healthy=healthy),
}


def _reframe(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Stretch, tilt and bend the retina about its own depth, so that it stays in view."""
    height, width = scan.shape
    # Zooming in sideways stays mild, so that a lesion near the edge is not cut off its label.
    wider, deeper = np.exp(rng.uniform((-0.3, -0.2), (0.2, 0.5)))
    across, down, tilt, bend = rng.uniform((-0.04, 0.35, -0.25, -0.3), (0.04, 0.6, 0.25, 0.3))
    x, y = np.linspace(-0.5, 0.5, width), np.linspace(0, 1, height)[:, None]
    columns = np.broadcast_to(x / wider + across + 0.5, scan.shape) * (width - 1)
    rows = ((y - down + tilt * x + bend * x**2) / deeper + _retina_depth(scan)) * (height - 1)
    margin = float(rng.choice([0, 255, np.median(scan[::4, ::4])]))
    maps = columns.astype(np.float32), rows.astype(np.float32)
    return cv2.remap(scan, *maps, cv2.INTER_CUBIC, borderValue=(margin,))


def _retina_depth(scan: np.ndarray) -> float:
    """Where the bright tissue lies, from 0 at the top to 1, with white margins left out."""
    brightness = np.where(scan < 240, scan, 0).mean(axis=1)
    return float(np.average(np.linspace(0, 1, len(scan)), weights=brightness**4 + 1))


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
