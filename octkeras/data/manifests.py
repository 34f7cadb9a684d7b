"""Data sets listed in a CSV file."""

from pathlib import Path

from octkeras.contract import OctkerasError
from octkeras.data.entries import SPLITS, Entry, patient_named, split_named
from octkeras.data.spreadsheets import (
    HEADINGS,
    Cells,
    filled,
    frame_number,
    heading_key,
    identifier,
    read_sheet,
)

_COLUMNS = ("path", "label", "patient", "frame", "split", "source")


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
    return sorted(entries, key=lambda entry: (entry.path, entry.frame))  # a volume's rows together


def _entry(cells: Cells) -> Entry:
    path, label, frame = cells["path"], filled(cells, "label"), frame_number(cells)
    patient = identifier(cells, "patient") if "patient" in cells else patient_named(path, label)
    split = split_named(cells["split"]) if cells.get("split") else ""
    if split is None:
        raise OctkerasError(f"the split is one of {', '.join(SPLITS)}; got {cells['split']!r}.")
    label = cells.get("sublabel") or label
    return Entry(path, frame or 0, label, patient, split, frame is None, cells.get("source", ""))
