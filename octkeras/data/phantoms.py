"""Synthetic B-scans for the demo and for tests. They look like a retina, and prove nothing."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from octkeras.contract import OctkerasError

HEIGHT, WIDTH = 128, 192
CLASSES = ("CNV", "DME", "DRUSEN", "NORMAL")

_X = np.linspace(-1, 1, WIDTH)
_Y = np.arange(HEIGHT)[:, np.newaxis]
_VITREOUS = 0.05
_FLUID = 0.03
# Reflectivity by depth, from the inner surface (0) to the pigment epithelium (1): nerve fibres,
# ganglion cells, inner plexiform, inner nuclear, outer plexiform, outer nuclear, photoreceptors.
_DEPTHS = (0.0, 0.10, 0.18, 0.32, 0.44, 0.55, 0.68, 0.84, 0.92, 1.0)
_REFLECTIVITY = (0.75, 0.70, 0.36, 0.52, 0.26, 0.48, 0.20, 0.22, 0.70, 0.45)


def draw_phantom(label: str, rng: np.random.Generator) -> np.ndarray:
    """Draw one B-scan with the lesions typical of `label`, as uint8 `[128, 192]`."""
    if label not in _RETINAS:
        raise OctkerasError(f"A phantom's class is one of {', '.join(CLASSES)}; got {label!r}.")
    fovea = rng.uniform(-0.2, 0.2)
    floor = rng.uniform(80, 92) + rng.uniform(-7, 7) * _X - rng.uniform(0, 7) * _X**2
    thickness = rng.uniform(28, 34) * (1 - 0.4 * _bump(fovea, 0.16))
    tissue = _RETINAS[label](floor, thickness, fovea, rng)
    speckle = rng.gamma(12, 1 / 12, tissue.shape)
    scan = cv2.GaussianBlur(tissue, (0, 0), 0.7) * speckle * rng.uniform(220, 255)
    return np.clip(scan + rng.normal(0, 4, scan.shape), 0, 255).astype(np.uint8)


def write_phantoms(
    folder: str | os.PathLike[str],
    *,
    patients: int,
    scans_per_patient: int = 1,
    classes: Sequence[str] = CLASSES,
    seed: int = 0,
    first_patient: int = 1,
) -> Path:
    """Write `CLASS/CLASS-PATIENT-N.png` for `patients` in all, who take the classes in turn."""
    folder = Path(folder)
    rng = np.random.default_rng(seed)
    for patient in range(patients):
        label = classes[patient % len(classes)]
        for number in range(1, scans_per_patient + 1):
            scan = Image.fromarray(draw_phantom(label, rng))
            (folder / label).mkdir(parents=True, exist_ok=True)
            scan.save(
                folder / label / f"{label}-{patient + first_patient}-{number}.png", compress_level=1
            )
    return folder


def _bump(centre: float, width: float) -> np.ndarray:
    return np.exp(-(((_X - centre) / width) ** 2))


def _layers(floor: np.ndarray, thickness: np.ndarray, lift: np.ndarray, fill: float) -> np.ndarray:
    """A retina whose pigment epithelium is lifted off Bruch's membrane by matter of `fill`."""
    epithelium = floor - lift
    depth = 1 + (_Y - epithelium) / thickness
    tissue = np.interp(depth, _DEPTHS, _REFLECTIVITY, left=_VITREOUS)
    tissue[depth > 1] = fill
    choroid = _VITREOUS + 0.35 * np.exp(-np.abs(_Y - floor) / 12)
    tissue = np.where(floor < _Y, choroid, tissue)
    tissue[np.abs(_Y - epithelium) < 2] = 0.95
    return tissue


def _normal(
    floor: np.ndarray, thickness: np.ndarray, fovea: float, rng: np.random.Generator
) -> np.ndarray:
    return _layers(floor, thickness, np.zeros(WIDTH), _VITREOUS)


def _drusen(
    floor: np.ndarray, thickness: np.ndarray, fovea: float, rng: np.random.Generator
) -> np.ndarray:
    """A row of small deposits that ripple the pigment epithelium under a level retina."""
    centres = np.linspace(-0.75, 0.75, rng.integers(5, 8))
    lift = sum(rng.uniform(10, 15) * _bump(x + rng.normal(0, 0.02), 0.065) for x in centres)
    return _layers(floor, np.maximum(thickness - 0.7 * lift, 8), np.asarray(lift), 0.55)


def _cnv(
    floor: np.ndarray, thickness: np.ndarray, fovea: float, rng: np.random.Generator
) -> np.ndarray:
    """One large, bright membrane that pushes the whole retina up."""
    lift = rng.uniform(24, 34) * _bump(fovea + rng.normal(0, 0.1), rng.uniform(0.3, 0.45))
    return _layers(floor, thickness, lift, 0.8)


def _dme(
    floor: np.ndarray, thickness: np.ndarray, fovea: float, rng: np.random.Generator
) -> np.ndarray:
    """A swollen retina with dark cysts inside it."""
    thickness = thickness + rng.uniform(28, 38) * _bump(fovea, 0.5)
    tissue = _layers(floor, thickness, np.zeros(WIDTH), _VITREOUS)
    for x in fovea + np.linspace(-0.36, 0.36, rng.integers(4, 6)):
        middle = np.interp(x, _X, floor - thickness / 2)
        radius = np.interp(x, _X, thickness) * rng.uniform(0.22, 0.3)
        tissue[((_X - x) / 0.075) ** 2 + ((_Y - middle) / radius) ** 2 < 1] = _FLUID
    return tissue


_RETINAS: dict[str, Callable[..., np.ndarray]] = {
    "CNV": _cnv,
    "DME": _dme,
    "DRUSEN": _drusen,
    "NORMAL": _normal,
}
