"""Find the B-scan in a picture as a viewer saved it, and make it grey and white on black."""

from typing import NamedTuple

import cv2
import numpy as np

from octkeras.data.formats.depth import coloured

FALSE_COLOUR = 0.08  # of the pixels
LINES = 0.15  # of the columns
MIN_SIDE = 96


class BScan(NamedTuple):
    """`note` says what was done. A scan that is `marked` may have lost what mattered."""

    pixels: np.ndarray
    note: str = ""
    marked: bool = False


def b_scan_of(picture: np.ndarray) -> BScan:
    """The B-scan in a uint8 picture, `[H, W]` or RGB."""
    grey = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    notes, marked = [], False
    if (panel := _beside_fundus(grey)) is not None:
        grey, picture = np.ascontiguousarray(grey[panel]), picture[panel]
        notes.append(
            f"cut from beside a fundus image, at columns {panel[1].start}-{panel[1].stop - 1}"
        )
    if picture.ndim == 3 and (paint := coloured(picture)).any():
        marked = bool(paint.any(axis=0).mean() > LINES)
        if paint.mean() > FALSE_COLOUR:
            notes.append("false colour made grey")
        else:
            mask = cv2.dilate(paint.view(np.uint8), np.ones((3, 3), np.uint8))
            grey = cv2.inpaint(grey, mask, 2, cv2.INPAINT_NS)
            notes.append("coloured marks painted out")
    if _is_black_on_white(grey):
        grey = 255 - grey
        notes.append("inverted to white on black")
    return BScan(grey, "; ".join(notes), marked)


def _is_black_on_white(grey: np.ndarray) -> bool:
    """Most of a scan is background, from which the retina stands out. White may be a margin."""
    counts = np.bincount(grey[::8, ::8].ravel(), minlength=256)
    median = int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
    is_light = median >= 128 and counts[128:245].sum() > 1.2 * counts[11:128].sum()
    return bool(is_light and counts[: median - 60].sum() > 0.01 * counts.sum())


def _beside_fundus(grey: np.ndarray) -> tuple[slice, slice] | None:
    """Where the B-scan is, if a square fundus image stands to its left or right."""
    height, width = grey.shape
    if height < MIN_SIDE or width < 1.4 * height:
        return None
    if found := _after_fundus(grey):
        return found[0], slice(found[1], width)
    if found := _after_fundus(grey[:, ::-1]):
        return found[0], slice(0, width - found[1])
    return None


def _after_fundus(grey: np.ndarray) -> tuple[slice, int] | None:
    """The rows of a fundus image at the left, which a strip of text may lie under, and its end."""
    columns = grey.T[len(grey) // 10 : len(grey) // 2 : len(grey) // 24].copy()
    lit = np.flatnonzero(((columns > 12) & (columns < 245)).sum(axis=0) > 0.6 * len(columns))
    if len(lit) < 0.6 * len(grey):
        return None
    for rows in (slice(0, len(grey)), slice(int(lit[0]), int(lit[-1]) + 1)):
        side = rows.stop - rows.start
        columns = grey.T[side - 3 : side + 3, rows].astype(np.int16, order="C")
        steps = columns[1:] - columns[:-1]
        straight = np.maximum((steps > 10).sum(axis=1), (steps < -10).sum(axis=1))
        seam = side - 2 + int(straight.argmax())
        left, right = grey[rows, :seam], grey[rows, seam:]
        if straight.max() > side / 2 and _layering(left) < 0.6 * _layering(right):
            return rows, seam
    return None


def _layering(grey: np.ndarray) -> float:
    """How sharply a picture changes from top to bottom, as a retina's section does."""
    coarse = cv2.resize(grey, (16, 32), interpolation=cv2.INTER_AREA).astype(np.int16)
    return float(np.median(np.abs(coarse[2:] - coarse[:-2]).max(axis=0)))
