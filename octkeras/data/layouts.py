"""Data sets kept as class folders, with or without split folders above them."""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from octkeras.contract import OctkerasError
from octkeras.data.entries import Entry, patient_named, split_named, tidy
from octkeras.data.folders import contents, starts_like_a_scan, walk
from octkeras.data.heyex import indexes_in

# Kermany's archives: version 3 has X-rays beside the scans, and Kaggle's copy of version 2 holds
# the same scans under both "OCT2017 " and "oct2017".
_X_RAYS, _TWICE = "chest_xray", "oct2017"


def list_folders(root: Path) -> Iterator[Entry]:
    root = _unwrap(root)
    folders = _subfolders(root)
    splits = {folder: split for folder in folders if (split := split_named(folder.name))}
    if not splits:
        yield from _list_classes(root, "")
        return
    _refuse_loose_scans(root)
    if others := [folder.name for folder in folders if folder not in splits]:
        raise OctkerasError(
            f"{root} holds {others[0]!r} beside its split folders, so it is unclear where those "
            "scans belong. Move it into a split, or out of the data set."
        )
    for folder, split in splits.items():
        yield from _list_classes(folder, split)


def _unwrap(root: Path) -> Path:
    """Go down through the folders that an archive puts around a data set."""
    folders = [f for f in _subfolders(root) if f.name != _X_RAYS and _holds_a_scan(f)]
    if len(folders) != 1 and {tidy(folder.name).casefold() for folder in folders} != {_TWICE}:
        return root
    inner = folders[0]
    if split_named(inner.name) or not _subfolders(inner) or _loose_scan(inner):
        return root
    _refuse_loose_scans(root)
    return _unwrap(inner)


def _list_classes(parent: Path, split: str) -> Iterator[Entry]:
    _refuse_loose_scans(parent)
    for folder in _subfolders(parent):
        if inner := next(filter(split_named, contents(folder)[0]), None):
            raise OctkerasError(
                f"{folder / inner} looks like a split inside a class. Splits go above classes, as "
                f"in {inner}/CLASS/scan.png. If {folder} is the data set, give that folder."
            )
        label = tidy(folder.name)
        for inner, paths in groupby(walk(str(folder), str(parent)), os.path.dirname):
            for path in [inner] if indexes_in(inner) else paths:  # an export's label is its eye's
                yield Entry(path, 0, label, patient_named(path, label), split, whole_file=True)


def _subfolders(parent: Path) -> list[Path]:
    """Those that hold anything which may be a scan."""
    return [parent / name for name in contents(parent)[0] if any(walk(str(parent / name)))]


def _holds_a_scan(folder: Path) -> bool:
    return any(starts_like_a_scan(Path(path)) for path in walk(str(folder)))


def _loose_scan(folder: Path) -> Path | None:
    return next(filter(starts_like_a_scan, (folder / name for name in contents(folder)[1])), None)


def _refuse_loose_scans(folder: Path) -> None:
    if scan := _loose_scan(folder):
        raise OctkerasError(
            f"{scan} is in no class folder, so it has no label. Give a folder that holds one "
            "folder for each class, or a CSV of path and label."
        )
