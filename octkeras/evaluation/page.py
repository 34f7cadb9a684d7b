"""Render a template as one HTML file that asks nothing of the network."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from octkeras.attribution.overlays import png_bytes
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
    environment.globals["notice"] = NOTICE
    environment.filters.update(
        counted=formatting.counted,
        level=formatting.level,
        number=formatting.number,
        p_value=formatting.p_value,
        percent=formatting.percent,
        points=formatting.points,
        signal=formatting.SIGNALS.get,
        data_uri=_data_uri,
        png=png_bytes,
        jpeg=_jpeg_bytes,
    )
    return environment.get_template(template).render(context)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8, whole or not at all. A file name in the text need not be valid Unicode."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


def _data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _jpeg_bytes(image: np.ndarray) -> bytes:
    # Speckle defeats PNG: a gallery of scans would be several times the size.
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=88)
    return file.getvalue()
