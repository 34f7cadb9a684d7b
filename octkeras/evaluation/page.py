"""Render a template as one HTML file that asks nothing of the network."""

import base64
import io
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from octkeras.attribution.overlays import overlay, png_bytes
from octkeras.contract import NOTICE
from octkeras.data.writing import atomic_path
from octkeras.evaluation import formatting


def render(template: str, **context: Any) -> str:
    """Fill in a template. Every value is escaped, so a class name or a path stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("octkeras.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(notice=NOTICE, today=date.today(), colour_key=_colour_key)
    environment.filters.update(
        counted=formatting.counted,
        level=formatting.level,
        number=formatting.number,
        p_value=formatting.p_value,
        percent=formatting.percent,
        points=formatting.points,
        signal=formatting.SIGNALS.get,
        css=lambda text: "".join(f"\\{ord(letter):x} " for letter in str(text)),
        data_uri=_data_uri,
        png=png_bytes,
        jpeg=_jpeg_bytes,
    )
    return environment.get_template(template).render(context)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8, whole or not at all. A file name in the text need not be valid Unicode."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


def _colour_key() -> np.ndarray:
    return overlay(np.full((16, 160), 70, np.uint8), np.linspace(0, 1, 160, dtype="float32")[None])


def _data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _jpeg_bytes(image: np.ndarray) -> bytes:
    # Speckle defeats PNG: a gallery of scans would be several times the size.
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=88)
    return file.getvalue()
