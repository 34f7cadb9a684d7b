"""Captioned pictures, and a page of them in the report's style."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from octkeras.evaluation.page import render, write_text


@dataclass(frozen=True, eq=False)
class Picture:
    """An image and the line beneath it.

    Attributes:
        image: uint8 [height, width], or RGB [height, width, 3].
        wide: Give it a row of its own, as a plot with lettering needs. Other pictures share
            rows, each as wide as its shape asks.
        beside: A second image under the same caption.
    """

    image: np.ndarray
    caption: str
    wide: bool = False
    beside: np.ndarray | None = None


@dataclass(frozen=True)
class Gallery:
    """Pictures under one heading, with a line on how to read them, and if `keyed` a colour key."""

    title: str
    explanation: str
    pictures: Sequence[Picture]
    keyed: bool = False
    listed: Sequence[str] = ()


def write_gallery(path: str | os.PathLike[str], title: str, galleries: Sequence[Gallery]) -> None:
    """Write one self-contained HTML file. It holds scans, so it is patient data."""
    write_text(Path(path), render("gallery.html", title=title, galleries=galleries))
