"""Make one clinic's scan look like any other's: its field, its curve, its display and its noise."""

from functools import cache

import cv2
import numpy as np


def restyle(scan: np.ndarray, rng: np.random.Generator, *, healthy: bool = False) -> np.ndarray:
    """A uint8 scan `[height, width]` as another device might have taken it.

    Args:
        healthy: Every part of the scan has its label, so the fovea may be left out.
    """
    margin = _margin(scan)
    background = float(np.percentile(scan[::4, ::4], 25))
    x = np.where(margin, background, scan).astype(np.float32)
    x = _reframe(x, rng, background, healthy)
    x = _acquire(x - background, rng)
    return _display(x, rng)


def _margin(scan: np.ndarray) -> np.ndarray:
    """White that reaches the top or the bottom, and its edge."""
    white = scan >= 235
    reaches = np.logical_and.accumulate(white) | np.logical_and.accumulate(white[::-1])[::-1]
    return cv2.dilate(reaches.view(np.uint8), np.ones((3, 3), np.uint8)) > 0


def _reframe(
    x: np.ndarray, rng: np.random.Generator, background: float, healthy: bool
) -> np.ndarray:
    """Choose the columns, then give the retina another depth, thickness, tilt and curve."""
    height, width = x.shape
    across, down = np.linspace(-0.5, 0.5, width), np.linspace(0, 1, height)[:, None]
    columns = _columns(rng, width, healthy)
    centre, spread = _retina(x, columns)
    # From a thin band in a deep window to a scan that is cropped close.
    deeper = np.clip(np.exp(rng.uniform(np.log(0.03), np.log(0.095))) / spread, 0.6, 2.2)
    depth, tilt, bend = rng.uniform(0.35, 0.6), rng.normal(0, 0.15), rng.normal(-0.1, 0.35)
    wave = rng.normal(0, 0.008) * np.sin(rng.uniform(4, 12) * across + rng.uniform(0, 7))
    curve = depth + tilt * across + bend * (across**2 - 1 / 12) + wave
    rows = ((down - curve) / deeper + centre) * (height - 1)
    places = np.broadcast_to(columns * (width - 1), x.shape).astype(np.float32)
    return cv2.remap(x, places, rows.astype(np.float32), cv2.INTER_CUBIC, borderValue=(background,))


def _columns(rng: np.random.Generator, width: int, healthy: bool) -> np.ndarray:
    """Where each new column comes from, from 0 to 1. A short stretch is repeated in a mirror.

    A healthy scan may keep one side alone, as a slice far from the fovea looks. Any other keeps
    its middle, where the labelled lesion is, and is mirrored too, so that a mirror tells nothing.
    """
    start, end = rng.uniform(0, 0.15), rng.uniform(0.85, 1)
    if (draw := rng.random()) < 0.5 and healthy:
        start, end = rng.uniform(0, 0.08), rng.uniform(0.3, 0.43)
    elif draw < 0.25:
        end = rng.uniform(0.7, 0.85)
    length = end - start
    field = max(length, rng.uniform(0.55, 1.35))
    places = np.linspace(0, field, width) - rng.uniform(0, field - length)
    columns = start + np.abs((places + length) % (2 * length) - length)
    columns = 1 - columns if rng.random() < 0.5 else columns
    return columns[::-1] if rng.random() < 0.5 else columns


def _retina(x: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, float]:
    """The bright tissue's depth at `columns`, and its mean distance from that curve."""
    coarse = cv2.resize(x, (32, 64), interpolation=cv2.INTER_AREA)
    tissue = np.maximum(coarse - coarse.mean() - 0.6 * coarse.std(), 0) ** 2 + 1e-6
    across, down = np.linspace(0, 1, 32), np.linspace(0, 1, 64)[:, None]
    mass = tissue.sum(axis=0)
    curve = np.polyfit(across, (tissue * down).sum(axis=0) / mass, 2, w=mass**0.25)
    spread = np.average(np.abs(down - np.polyval(curve, across)), weights=tissue)
    return np.polyval(curve, columns), max(float(spread), 0.01)


def _acquire(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Optics and signal: uneven light, vessels' shadows, resolution, speckle and a noise floor."""
    height, width = x.shape
    x = np.maximum(x, 0) / max(float(np.percentile(x[::3, ::3], 99)), 1)
    across = np.linspace(-1, 1, width, dtype=np.float32)
    light = np.exp(rng.normal(0, 0.1) * across - abs(rng.normal(0, 0.15)) * across**2)
    falloff = np.exp(rng.normal(0, 0.25) * np.linspace(-1, 1, height))[:, None]
    x = x * (light * falloff).astype(np.float32)
    if rng.random() < 0.4:
        x = x * _shadows(x, rng)
    if rng.random() < 0.5:
        sideways, deep = rng.uniform(0.2, (1.1, 0.9)) * height / 256
        x = cv2.GaussianBlur(x, (0, 0), sigmaX=sideways, sigmaY=deep)
    elif rng.random() < 0.4:
        x = x + rng.uniform(0.3, 1) * (x - cv2.GaussianBlur(x, (0, 0), 1.5))
    if rng.random() < 0.65:
        floor = rng.uniform(0, 0.25) + rng.uniform(0.01, 0.09) * _grain(x.shape, rng)
        x = x + rng.uniform(0, 0.1) * np.sqrt(np.abs(x)) * _grain(x.shape, rng)
        x = np.maximum(x, floor) if rng.random() < 0.5 else x + floor * np.maximum(1 - x, 0)
    return x


def _shadows(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Narrow dark stripes that begin a little below the retina's surface."""
    across = np.linspace(0, 1, x.shape[1], dtype=np.float32)
    count = rng.integers(1, 7)
    places, widths, depths = rng.uniform((0, 0.003, 0.2), (1, 0.01, 0.7), (count, 3)).T[..., None]
    stripes = (depths * np.exp(-0.5 * ((across - places) / widths) ** 2)).max(axis=0)
    passed = np.cumsum(x * x, axis=0)
    return 1 - stripes.astype(np.float32) * np.clip(5 * passed / (passed[-1] + 1e-6) - 0.6, 0, 1)


def _display(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A viewer's black level, curve and gain, and a JPEG's artefacts."""
    black = rng.uniform(0, 0.15) if rng.random() < 0.3 else 0
    x = cv2.pow(np.maximum(x - black, 0) / (1 - black), np.exp(rng.uniform(-0.45, 0.3)))
    offset = rng.uniform(0, 55) if rng.random() < 0.6 else 0
    scan = cv2.convertScaleAbs(x, alpha=rng.uniform(140, 255) - 0.6 * offset, beta=offset)
    if rng.random() < 0.15:
        _, packed = cv2.imencode(
            ".jpg", scan, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 90))]
        )
        return np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE))
    return scan


def _grain(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Noise of deviation about 1, in grains up to two pixels across."""
    rows, columns = (np.array(shape) / rng.uniform(1, 2, 2)).astype(int)
    bank = _noise_bank(shape[0] * shape[1])
    start = rng.integers(len(bank) - rows * columns)
    return cv2.resize(bank[start : start + rows * columns].reshape(rows, columns), shape[::-1])


@cache
def _noise_bank(pixels: int) -> np.ndarray:
    """A window on these is far cheaper than a draw."""
    return np.random.default_rng(0).standard_normal(pixels + 2**21, np.float32)
