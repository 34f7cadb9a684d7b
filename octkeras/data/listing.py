"""Listing a data set."""

import os
import re
from pathlib import Path

import pandas as pd

from octkeras.data.scans import find_sources

SPLITS = {"train": "train", "val": "validation", "validation": "validation", "test": "test"}


def list_dataset(path: str | os.PathLike[str]) -> pd.DataFrame:
    root = Path(path).absolute()
    rows = []
    for file in map(str, find_sources([root])):
        parts = Path(file).relative_to(root).parts
        split = SPLITS.get(parts[0], "")
        name = re.fullmatch(r"[A-Z]+-(\d+)-\d+", Path(file).stem)
        rows.append((file, 0, parts[1 if split else 0], name[1] if name else "", split))
    return pd.DataFrame(rows, columns=["path", "frame", "label", "patient", "split"])
