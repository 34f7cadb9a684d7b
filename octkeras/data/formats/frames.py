"""What every format gives, and the limits that it checks against its header first."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

MAX_FILE_BYTES = 2**31
MAX_FRAMES = 2048
MAX_FRAME_PIXELS = 2**25
MAX_FILE_PIXELS = 2**31


class UnreadableError(Exception):
    """Why a source cannot be read, worded to follow its name."""


@dataclass(frozen=True)
class Frame:
    """A B-scan that is not decoded yet. `decode` gives uint8 `[H, W]` while its stream is open."""

    decode: Callable[[], np.ndarray]
    patient: str | None = None
    eye: str | None = None
    study: str | None = None


def check_size(height: int, width: int, frames: int = 1) -> None:
    """Refuse what a header announces, before any memory is spent on it."""
    if min(height, width, frames) < 1:
        raise UnreadableError("it holds no pixels.")
    if height * width > MAX_FRAME_PIXELS:
        raise UnreadableError(
            f"a frame of {width:,} x {height:,} is over the limit of {MAX_FRAME_PIXELS:,} pixels. "
            "Export it at the device's own resolution."
        )
    if frames > MAX_FRAMES:
        raise UnreadableError(
            f"it has more than the limit of {MAX_FRAMES:,} frames. Export one volume a file."
        )
    if frames * height * width > MAX_FILE_PIXELS:
        raise UnreadableError(
            f"{frames:,} frames of {width:,} x {height:,} are over the limit of "
            f"{MAX_FILE_PIXELS:,} pixels a file. Export one volume a file."
        )


def eye_from(side: object) -> str | None:
    """Name an eye "R" or "L", as DICOM does."""
    return {"R": "R", "OD": "R", "L": "L", "OS": "L"}.get(str(side).strip().upper())
