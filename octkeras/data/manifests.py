"""Data sets listed in a CSV file."""

import re
from pathlib import Path

from octkeras.contract import OctkerasError
from octkeras.data.entries import SPLITS, Entry, known, patient_named, split_named
from octkeras.data.folders import natural
from octkeras.data.formats.frames import eye_from
from octkeras.data.spreadsheets import (
    HEADINGS,
    Cells,
    filled,
    frame_number,
    heading_key,
    identifier,
    read_sheet,
)

_COLUMNS = (
    "path",
    "label",
    "patient",
    "frame",
    "split",
    "source",
    "eye",
    "visit",
    "series",
    "selection",
    "level",
)


def list_manifest(path: Path, sublabel_column: str | None = None) -> list[Entry]:
    """`sublabel_column` names a column whose filled cells take the place of the label."""
    columns = {name: HEADINGS[name] for name in _COLUMNS}
    if sublabel_column:
        columns["sublabel"] = (heading_key(sublabel_column),)
    required = [name for name in ("path", "label", "sublabel") if name in columns]
    entries = read_sheet(path, columns, required, _entry)
    for name in ("split", "source"):
        without = [line for entry, line in entries.items() if not getattr(entry, name)]
        if 0 < len(without) < len(entries):
            raise OctkerasError(
                f"{path}, line {without[0]}: the {name} is empty, though other rows have one. "
                f"Give every row a {name}, or none."
            )
    if entries and not any(Path(entry.path).exists() for entry in entries):
        raise OctkerasError(
            f"None of the files in {path} exists; the first is {next(iter(entries)).path}. "
            "Paths are absolute, or start at the folder of the CSV."
        )
    return sorted(entries, key=lambda entry: (natural(entry.path), entry.frame))


def _entry(cells: Cells) -> Entry:
    path, label = cells["path"], filled(cells, "label")
    patient = identifier(cells, "patient") if "patient" in cells else patient_named(path, label)
    split = split_named(cells["split"]) if cells.get("split") else ""
    if split is None:
        raise OctkerasError(f"the split is one of {', '.join(SPLITS)}; got {cells['split']!r}.")
    label = cells.get("sublabel") or label
    if (selection := cells.get("selection", "").casefold()) not in ("", "chosen", "drawn"):
        raise OctkerasError(f"the selection is 'drawn' or 'chosen'; got {cells['selection']!r}.")
    entry = _located(cells)._replace(label=label, patient=patient, split=split)
    return entry._replace(
        source=cells.get("source", ""),
        chosen=selection == "chosen",
        of_eye=cells.get("level", "").casefold() == "eye",
    )


def list_scans(path: Path) -> list[Entry]:
    """A CSV of scans to predict: each series' rows together, and in their order.

    That order is a `slice` column's, or else the numbers in the files' names, or else the rows'.
    """
    names = ("path", "patient", "eye", "visit", "series")
    columns = {name: HEADINGS[name] for name in names} | {"frame": ("frame",), "slice": ("slice",)}
    try:
        rows = read_sheet(
            path,
            columns,
            ["path"],
            lambda cells: (_located(cells), frame_number({"frame": cells.get("slice", "")})),
        )
    except OSError as error:
        raise OctkerasError(f"Cannot read {path}: {error.strerror}.") from error
    series: dict[object, list[tuple[Entry, int | None]]] = {}
    for entry, place in rows:
        series.setdefault((entry.patient, entry.eye, entry.visit, entry.series), []).append(
            (entry, place)
        )
    for own in series.values():
        if all(place is not None for _, place in own):
            own.sort(key=lambda row: row[1] or 0)
        elif len({re.sub(r"\d+", "", entry.path) for entry, _ in own}) == 1:
            own.sort(key=lambda row: (natural(row[0].path), row[0].frame))
    return [entry for own in series.values() for entry, _ in own]


def _located(cells: Cells) -> Entry:
    frame, side = frame_number(cells), known(cells.get("eye", ""))
    patient, visit, series = (identifier(cells, name) for name in ("patient", "visit", "series"))
    eye = eye_from(side) or side
    return Entry(cells["path"], frame or 0, "", patient, "", frame is None, "", eye, visit, series)
