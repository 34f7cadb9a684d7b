"""What every format gives, and the limits that it checks against its header first."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from octkeras.data.entries import known

MAX_FILE_BYTES = 2**31
MAX_FRAMES = 2048
MAX_FRAME_PIXELS = 2**25
MAX_FILE_PIXELS = 2**31


class UnreadableError(Exception):
    """Why a source cannot be read, worded to follow its name."""


class NoBScanError(UnreadableError):
    """A sound file of another kind, as exports hold beside their B-scans."""


@dataclass(frozen=True)
class Tags:
    """Whose a scan is, as far as is known.

    Attributes:
        eye: "R" or "L".
        visit: A date, as 2026-03-31, where there is one.
        study: The device's own id of the visit.
    """

    patient: str | None = None
    eye: str | None = None
    visit: str | None = None
    series: str | None = None
    study: str | None = None
    device: str | None = None

    def over(self, other: Tags) -> Tags:
        return Tags(**vars(other) | {name: value for name, value in vars(self).items() if value})


@dataclass(frozen=True)
class Frame:
    """A picture that is not decoded yet.

    While its stream is open, `decode` gives uint8 `[H, W]`, or `[H, W, 3]` if it has colours.
    """

    decode: Callable[[], np.ndarray]
    tags: Tags = Tags()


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
    sides = dict.fromkeys(("R", "OD", "RE", "RIGHT"), "R") | dict.fromkeys(
        ("L", "OS", "LE", "LEFT"), "L"
    )
    return sides.get(str(side).strip().upper())


def text_from(field: bytes) -> str | None:
    """A device's fixed-width text. These are Windows programs, which write Latin-1."""
    return known(field.partition(b"\0")[0].decode("latin-1")) or None
