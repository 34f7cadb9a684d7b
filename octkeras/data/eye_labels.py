"""Data sets whose labels are of eyes, and not of their B-scans."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from octkeras.data.exports import Listed
from octkeras.data.formats.frames import Tags


def eye_sources(table: pd.DataFrame) -> Iterator[Listed]:
    """A listed data set as sources, each of which carries its row's index as its `label`."""
    for row in table.itertuples():
        tags = Tags(row.patient, row.eye, row.visit, row.series)
        # A patient alone does not tell an eye, so the files' own tags and folders go on to do so.
        stated = bool(row.patient and row.eye) or bool(row.series and not Path(row.path).is_dir())
        frame = None if row.whole_file else int(row.frame)
        yield Listed(row.path, tags, frame, stated, label=row.Index)
