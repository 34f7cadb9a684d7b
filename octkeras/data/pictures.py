"""Find the B-scan in a picture as a viewer saved it, and make it grey and white on black."""

from typing import NamedTuple

import cv2
import numpy as np

from octkeras.data.formats.depth import coloured

FALSE_COLOUR = 0.08  # of the pixels
LINES = 0.15  # of the columns
_SEAM_ROWS = 32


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
    """Most of a scan is background. Pure white may be a margin, so the greys must agree."""
    counts = np.bincount(grey[::8, ::8].ravel(), minlength=256)
    return bool(
        counts[128:].sum() > counts[:128].sum() and counts[128:245].sum() > counts[11:128].sum()
    )


def _beside_fundus(grey: np.ndarray) -> tuple[slice, slice] | None:
    """Where the B-scan is, if a roughly square fundus image stands to its left or right."""
    height, width = grey.shape
    if height < 2 * _SEAM_ROWS or width < 1.4 * height:
        return None
    rows = cv2.blur(grey[:: height // _SEAM_ROWS], (3, 1)).astype(np.int16)
    steps = rows[:, 3:] - rows[:, :-3]  # from the three columns before a seam to the three after
    straight = np.maximum((steps > 12).mean(axis=0), (steps < -12).mean(axis=0))
    for low, high, is_left in (
        (0.55, 1.15, True),
        (width / height - 1.15, width / height - 0.55, False),
    ):
        first, last = int(low * height), min(int(high * height), width - 8)
        near = first + int(straight[first:last].argmax())
        if straight[near] < 0.45:
            continue
        close = grey[:, near - 2 : near + 6].astype(np.int16)
        seam = near - 1 + int(np.abs(np.diff(close)).clip(0, 40).mean(axis=0).argmax())
        left, right = slice(0, seam), slice(seam, width)
        fundus, scan = (left, right) if is_left else (right, left)
        # A viewer may add a strip of text below both.
        lit = np.flatnonzero(np.abs(np.median(grey[:, fundus][:, ::8], axis=1) - 128) < 120)
        if len(lit) < 0.6 * height or scan.stop - scan.start < 0.5 * height:
            continue
        own = slice(int(lit[0]), int(lit[-1]) + 1)
        if _layering(grey[own, fundus]) < 0.6 * _layering(grey[own, scan]):
            return own, scan
    return None


def _layering(grey: np.ndarray) -> float:
    """How sharply a picture changes from top to bottom, as a retina's section does."""
    coarse = cv2.resize(grey, (16, 32), interpolation=cv2.INTER_AREA).astype(np.int16)
    return float(np.median(np.abs(coarse[2:] - coarse[:-2]).max(axis=0)))
