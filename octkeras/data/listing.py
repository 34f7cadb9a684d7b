"""Listing a data set's scans with their labels, patients and splits, without decoding any."""

import os
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import pandas as pd

from octkeras.contract import OctkerasError
from octkeras.data.entries import Entry, joined_label, label_classes, patient_of_source
from octkeras.data.layouts import list_folders
from octkeras.data.manifests import list_manifest
from octkeras.data.sources import list_sources


def list_dataset(path: str | os.PathLike[str]) -> pd.DataFrame:
    """List class folders, split folders that hold them, a CSV file, or a TOML file of sources.

    Returns:
        A row for each labelled B-scan, with the columns
        - `path`: absolute;
        - `frame`: from 0;
        - `label`: a class, or for a partial label the sorted classes, as in "CNV|DRUSEN";
        - `patient`: text, or "" where neither the CSV nor the file's name tells it. In a named
          source it is "source:id";
        - `split`: "train", "validation", "calibration", "test", or "" where none is given;
        - `whole_file`: true where no frame was named, so that reading can refuse a volume;
        - `source`: its name, or "" where there is none.
    """
    if not os.fspath(path):
        raise OctkerasError("The data's path is empty.")
    root = Path(os.path.abspath(path))  # noqa: PTH100  resolve() would rename linked class folders
    try:
        combined = root.suffix.lower() == ".toml" and root.is_file()
        entries = list_sources(root, _list) if combined else _list(root)
    except OSError as error:
        raise OctkerasError(f"Cannot read {error.filename or root}: {error.strerror}.") from error
    table = pd.DataFrame(entries, columns=Entry._fields)
    classes = _usual_spellings(name for it in entries for name in label_classes(it.label))
    sources = _one_case(table["source"])
    return table.assign(
        label=match_classes(table["label"], classes),
        patient=_one_case(map(patient_of_source, sources, table["patient"], strict=True)),
        source=sources,
    )


def match_classes(labels: pd.Series, classes: Iterable[str]) -> pd.Series:
    """Spell the classes in labels as the model does, where they differ only in letter case."""
    spelling = {name.casefold(): name for name in classes}

    def respell(label: str) -> str:
        return joined_label(spelling.get(name.casefold(), name) for name in label_classes(label))

    return labels.map(cache(respell))


def _list(root: Path, sublabel_column: str | None = None) -> list[Entry]:
    if not (root.is_dir() or root.is_file()):
        padded = Path(f"{root} ")
        hint = f' There is "{padded}", with a space at its end.' if padded.exists() else ""
        raise OctkerasError(f"{root} is not a folder, a CSV file or a TOML file.{hint}")
    entries = list(list_folders(root)) if root.is_dir() else list_manifest(root, sublabel_column)
    if not entries:
        raise OctkerasError(
            f"{root} holds no labelled scans. Give a folder that holds one folder for each class, "
            "or a CSV of path and label."
        )
    return entries


def _one_case(names: Iterable[str]) -> list[str]:
    names = list(names)
    usual = {name.casefold(): name for name in _usual_spellings(names)}
    return [usual[name.casefold()] for name in names]


def _usual_spellings(names: Iterable[str]) -> list[str]:
    """Each name once. Of those that differ only in letter case, the commonest."""
    counts = Counter(names)
    rising = sorted(counts, key=lambda name: (counts[name], name.isupper()))
    return list({name.casefold(): name for name in rising}.values())
