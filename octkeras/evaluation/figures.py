"""The look that all figures share, and their way into a page."""

import io
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

WIDTH = 10.0

# Okabe and Ito's colours, which stay apart under every common colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
GREY, INK = "#8a939c", "#1c2733"
_CLASS_COLOURS = (BLUE, VERMILION, GREEN, ORANGE, "#cc79a7", "#56b4e9")

_STYLE: Any = {
    "text.parse_math": False,  # a class name may hold a $
    "svg.fonttype": "none",  # text stays text, so the browser finds a font for any script
    "svg.hashsalt": "octkeras",  # the same data give the same file
    "font.size": 10,
    "axes.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e8ebee",
    "legend.frameon": False,
}


def render(draw: Callable[..., Figure], *arguments: Any, kind: str = "svg") -> bytes:
    """Draw a figure in the report's style, whatever the user's matplotlibrc says."""
    file = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = draw(*arguments)
        # Left to savefig, the layout would cost a second drawing of everything.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(file, format=kind, metadata={"Date": None})
    return file.getvalue()


def panels(
    count: int, *, height: float, columns: int = 5, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A page-wide figure with `count` panels, in rows that are each `height` inches tall."""
    rows = -(-count // columns)
    figure = Figure(figsize=(WIDTH, rows * height), layout="constrained")
    grid = list(figure.subplots(rows, -(-count // rows), squeeze=False, **shared).flat)
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def class_line(index: int) -> dict[str, Any]:
    """A colour and dash for a class, the same in every figure."""
    turn, place = divmod(index, len(_CLASS_COLOURS))
    return {"color": _CLASS_COLOURS[place], "linestyle": ("-", "--", "-.", ":")[turn % 4]}


def short(name: str, limit: int = 22) -> str:
    """A name that fits an axis and is valid in XML. The tables give it in full."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= limit else f"{name[: limit - 8]}…{name[-7:]}"
