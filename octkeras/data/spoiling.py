"""Images that are no readable B-scan, to teach a model what to reject."""

from collections.abc import Callable

import cv2
import numpy as np

type Spoiler = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""From a uint8 scan `[height, width]` to an image of that shape, in 0-255."""


def _blurred(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    deep = np.exp(rng.uniform(np.log(1.8), np.log(7))) * len(scan) / 256
    # A wide scan's blur is narrower once the scan is made square.
    return cv2.GaussianBlur(scan, (0, 0), sigmaX=deep * rng.uniform(0.15, 1.2), sigmaY=deep)


def _scrambled(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count = int(rng.choice([3, 4, 6, 8, 16, 32]))
    side = max(len(scan) // count, 1)
    tiles = cv2.resize(scan, (count * side,) * 2).reshape(count, side, count, side).swapaxes(1, 2)
    tiles = rng.permutation(tiles.reshape(-1, side, side)).reshape(tiles.shape)
    return cv2.resize(tiles.swapaxes(1, 2).reshape(count * side, -1), scan.shape[::-1])


def _noise(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From a blank to pure noise, as a blink or a lost signal gives."""
    level = rng.choice([0, 255, *rng.uniform(0, 160, 4)])
    spread = rng.choice([0, *np.exp(rng.uniform(0, 4.5, 4))])
    return np.asarray(level + spread * _field(scan.shape, rng.uniform(0.4, 1), rng))


def _clouds(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Soft shapes at every scale, as a photograph has."""
    slope = rng.uniform(0.5, 1.5)
    x = np.sum([_field(scan.shape, 2.0**-n, rng) * 2 ** (n * slope) for n in range(7)], axis=0)
    return rng.uniform(60, 180) + x * rng.uniform(20, 80) / (np.std(x) + 1e-6)


def _drawing(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lines, discs and writing, on a plain ground or on clouds."""
    ground = _clouds(scan, rng) if rng.random() < 0.5 else np.full(scan.shape, rng.choice([0, 255]))
    image, side = ground.clip(0, 255).astype(np.uint8), len(scan)
    for _ in range(rng.integers(2, 40)):
        start, end = (tuple(point) for point in rng.integers(0, side, (2, 2)).tolist())
        grey, thickness = (int(rng.integers(256)),), int(rng.integers(1, 2 + side // 40))
        if (kind := rng.random()) < 0.4:
            cv2.line(image, start, end, grey, thickness, cv2.LINE_AA)
        elif kind < 0.6:
            cv2.circle(image, start, end[0] // 3, grey, int(rng.choice([-1, thickness])))
        elif kind < 0.75:
            cv2.rectangle(image, start, end, grey, int(rng.choice([-1, 1])))
        else:
            cv2.putText(image, f"{rng.integers(2**60):x}", start, 0, rng.uniform(0.2, 1), grey)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.5))


def _field(shape: tuple[int, ...], fineness: float, rng: np.random.Generator) -> np.ndarray:
    coarse = rng.standard_normal([max(round(side * fineness), 2) for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


SPOILERS: dict[str, Spoiler] = {
    "upside down": lambda scan, rng: scan[::-1],
    "on its side": lambda scan, rng: cv2.resize(
        np.rot90(scan, rng.choice([1, 3])), scan.shape[::-1]
    ),
    "negative": lambda scan, rng: 255 - scan,
    "blurred": _blurred,
    "scrambled": _scrambled,
    "noise": _noise,
    "clouds": _clouds,
    "drawing": _drawing,
}
