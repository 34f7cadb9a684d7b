"""Data sets that join several sources, each with its own labels and patient ids."""

import os
import tomllib
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

from octkeras.contract import OctkerasError
from octkeras.data.entries import Entry, joined_label, label_classes, split_named, tidy

_KEYS = {"path": str, "labels": dict, "split": str, "sublabel_column": str}
_EXAMPLE = 'Give each source a table such as [sources.clinic], with path = "clinic/scans".'

type Lister = Callable[[Path, str | None], list[Entry]]


def list_sources(path: Path, lister: Lister) -> list[Entry]:
    """Read a TOML file's `[sources.NAME]` tables. `lister` lists one folder or CSV file."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise OctkerasError(f"{path} is not TOML in UTF-8: {error}.") from error
    sources = document.pop("sources", None)
    if document or not sources or not isinstance(sources, dict):
        cause = f"has the unknown key {next(iter(document))!r}" if document else "has no sources"
        raise OctkerasError(f"{path} {cause}. {_EXAMPLE}")
    entries: list[Entry] = []
    for name, source in sources.items():
        try:
            entries += _list_source(name, _checked(source), path.parent, lister)
        except OctkerasError as error:
            raise OctkerasError(f"{path}, source {name}: {error}") from None
    if any(entry.split for entry in entries):  # the splits that are missing are drawn from train
        return [entry._replace(split=entry.split or "train") for entry in entries]
    return entries


def _checked(source: Any) -> dict[str, Any]:
    if not isinstance(source, dict) or "path" not in source:
        raise OctkerasError(f"it has no path. {_EXAMPLE}")
    for key, value in source.items():
        if key not in _KEYS:
            raise OctkerasError(f"its keys are {', '.join(_KEYS)}; got {key!r}.")
        if not isinstance(value, _KEYS[key]):
            raise OctkerasError(
                f"{key} is {'a table' if key == 'labels' else 'text'}, not {value}."
            )
    return source


def _list_source(name: str, source: dict[str, Any], folder: Path, lister: Lister) -> list[Entry]:
    root = Path(os.path.normpath(folder / source["path"].replace("\\", "/")))
    if root.is_dir() and "sublabel_column" in source:
        raise OctkerasError(f"sublabel_column is for a CSV file, and {root} is a folder.")
    entries = _relabel(lister(root, source.get("sublabel_column")), source.get("labels", {}))
    if "split" in source:  # as if that split's folder had been given
        wanted = split_named(source["split"])
        entries = [entry._replace(split="") for entry in entries if entry.split == wanted]
    if not entries:
        raise OctkerasError("its split and its labels leave no scan.")
    return [it._replace(source=f"{name}/{it.source}" if it.source else name) for it in entries]


def _relabel(entries: list[Entry], labels: dict[str, Any]) -> list[Entry]:
    """Give each label its classes, and leave out the scans of those that have none."""
    parts = {entry.label: label_classes(entry.label) for entry in entries}
    found = {name.casefold(): name for names in parts.values() for name in names}
    classes: dict[str, list[str]] = {}
    for label, value in labels.items():
        key, names = tidy(label).casefold(), value if isinstance(value, list) else [value]
        if key not in found:
            have = ", ".join(sorted(found.values()))
            raise OctkerasError(f"no scan has the label {label!r}. Its labels are {have}.")
        if key in classes or not all(isinstance(name, str) and name.strip() for name in names):
            raise OctkerasError(
                f'give the label {label!r} once: a class, a list such as ["CNV", "DRUSEN"], or [] '
                "to leave it out."
            )
        classes[key] = [tidy(name) for name in names]
    mapped = {
        label: [classes.get(name.casefold(), [name]) for name in names]
        for label, names in parts.items()
    }
    # A scan that may be of a class that is left out has no label that is known to hold.
    kept = {old: joined_label(chain(*lists)) for old, lists in mapped.items() if all(lists)}
    return [entry._replace(label=kept[entry.label]) for entry in entries if entry.label in kept]
