"""A page of pictures, in the report's style."""

import os
from collections.abc import Sequence
from pathlib import Path

from octkeras.evaluation.evidence import Gallery
from octkeras.evaluation.page import render, write_text


def write_gallery(path: str | os.PathLike[str], title: str, galleries: Sequence[Gallery]) -> None:
    """Write one self-contained HTML file. It holds scans, so it is patient data."""
    write_text(Path(path), render("gallery.html", title=title, galleries=galleries))
