"""Listing a data set's scans with their labels, patients and splits, without decoding any."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from octkeras.contract import OctkerasError
from octkeras.data.entries import Entry
from octkeras.data.layouts import list_folders
from octkeras.data.manifests import list_manifest


def list_dataset(path: str | os.PathLike[str]) -> pd.DataFrame:
    """List a folder of class folders, a folder of splits that hold them, or a CSV file.

    Returns:
        A row for each labelled B-scan, with the columns
        - `path`: absolute;
        - `frame`: from 0;
        - `label`;
        - `patient`: text, or "" where neither the CSV nor the file's name tells it;
        - `split`: "train", "validation", "calibration", "test", or "" where none is given;
        - `whole_file`: true where no frame was named, so that reading can refuse a volume.
    """
    root = Path(os.path.abspath(path))  # noqa: PTH100  resolve() would rename linked class folders
    try:
        if not os.fspath(path) or not (root.is_dir() or root.is_file()):
            raise OctkerasError(_missing(root) if os.fspath(path) else "The data's path is empty.")
        entries = list(list_folders(root)) if root.is_dir() else list_manifest(root)
    except OSError as error:
        raise OctkerasError(f"Cannot read {error.filename or root}: {error.strerror}.") from error
    if not entries:
        raise OctkerasError(
            f"{root} holds no labelled scans. Give a folder that holds one folder for each class, "
            "or a CSV of path and label."
        )
    table = pd.DataFrame(entries, columns=Entry._fields)
    return table.assign(label=_one_case(table["label"]), patient=_one_case(table["patient"]))


def _one_case(names: pd.Series) -> pd.Series:
    """Spell names that differ only in letter case in their commonest way."""
    counts = Counter(names.tolist())
    usual = {
        name.casefold(): name for name in sorted(counts, key=lambda n: (counts[n], n.isupper()))
    }
    return names.map({name: usual[name.casefold()] for name in counts})


def _missing(root: Path) -> str:
    padded = Path(f"{root} ")
    hint = f' There is "{padded}", with a space at its end.' if padded.exists() else ""
    return f"{root} is not a folder or a CSV file.{hint}"


def match_classes(labels: pd.Series, classes: Sequence[str]) -> pd.Series:
    """Spell labels as the model does, where they differ only in letter case."""
    spelling = {name.casefold(): name for name in classes}
    return labels.map(lambda label: spelling.get(label.casefold(), label))
