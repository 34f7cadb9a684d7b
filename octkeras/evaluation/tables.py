"""An experiment's table as CSV, as Markdown and as a plot."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from octkeras.data.writing import write_rows
from octkeras.evaluation.figures import BLUE, panels, render, short
from octkeras.evaluation.page import write_text
from octkeras.runs.outputs import output_folder

type Rows = Sequence[Mapping[str, Any]]


def write_table(
    path: str | os.PathLike[str], rows: Rows | pd.DataFrame, *, title: str, plot: Sequence[str] = ()
) -> str:
    """Write `path` with the endings `.csv`, `.md` and, given columns to `plot`, `.png`.

    The first column names the rows. A column `x` is plotted with the interval that the columns
    `x from` and `x to` give, if there are such. Returns the Markdown.
    """
    table, stem = pd.DataFrame(rows), Path(path).name
    rule = [" --: " if table[name].dtype.kind in "fi" else " --- " for name in table]
    lines = [map(_cell, table.columns), rule, *(map(_cell, row) for row in table.itertuples(False))]
    text = f"{title}\n\n" + "".join(f"|{'|'.join(line)}|\n" for line in lines)
    with output_folder(Path(path).parent, stem, ()) as folder:
        write_rows(folder / f"{stem}.csv", table.to_dict("records"), list(table.columns))
        write_text(folder / f"{stem}.md", text)
        if plot and len(table):
            (folder / f"{stem}.png").write_bytes(render(_dots, table, plot, title, kind="png"))
    return text


def _cell(value: Any) -> str:
    if pd.isna(value):
        return " "
    text = f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())
    return " " + re.sub(r"([\\|<>\[\]*`])", r"\\\1", text) + " "


def _dots(table: pd.DataFrame, columns: Sequence[str], title: str) -> Figure:
    """Dots, not bars: the differences are small, and a bar's axis would have to start at 0."""
    figure, axes = panels(len(columns), height=1.3 + 0.3 * len(table), columns=4, sharey=True)
    for panel, column in zip(axes, columns, strict=True):
        panel.plot(table[column].astype(float), range(len(table)), "o", color=BLUE)
        ends = table.reindex(columns=[f"{column} from", f"{column} to"]).to_numpy(float)
        panel.hlines(range(len(table)), ends[:, 0], ends[:, 1], color=BLUE)
        panel.set(title=short(column, 28), ylim=(len(table) - 0.5, -0.5))
        panel.set_yticks(range(len(table)), [short(str(name), 32) for name in table.iloc[:, 0]])
        panel.margins(x=0.15)
        panel.locator_params("x", nbins=4)
    figure.suptitle(title, wrap=True)
    return figure
