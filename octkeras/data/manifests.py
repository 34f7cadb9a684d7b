"""Data sets listed in a CSV file, as spreadsheets and people save them."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from octkeras.contract import OctkerasError
from octkeras.data.entries import SPLITS, Entry, patient_named, split_named, tidy
from octkeras.data.writing import unescape

MAX_CSV_BYTES = 2**28
_MAX_TITLE_LINES = 50
_SEPARATORS = ",;\t|"
# Headings are compared without case, spaces or punctuation. The first of each is the column's own.
_HEADINGS = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image"),
    "label": ("label", "class", "diagnosis", "disease"),
    "patient": ("patient", "patientid", "subject", "subjectid"),
    "frame": ("frame", "frameindex", "slice", "bscan"),
    "split": ("split", "subset", "partition"),
}
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f\u200b\ufeff]")
_WHOLE_NUMBER = re.compile(r"(\d{1,9})(?:[.,]0{1,2})?")


def list_manifest(path: Path) -> list[Entry]:
    entries: dict[Entry, int] = {}  # a row given twice counts once
    for line, cells in _records(path):
        try:
            entries.setdefault(_entry(cells, str(path.parent)), line)
        except OctkerasError as error:
            raise OctkerasError(f"{path}, line {line}: {error}") from None
    unsplit = [line for entry, line in entries.items() if not entry.split]
    if 0 < len(unsplit) < len(entries):
        raise OctkerasError(
            f"{path}, line {unsplit[0]}: the split is empty, though other rows have one. "
            "Give every row a split, or none."
        )
    if entries and not any(Path(entry.path).exists() for entry in entries):
        raise OctkerasError(
            f"None of the files in {path} exists; the first is {next(iter(entries)).path}. "
            "Paths are absolute, or start at the folder of the CSV."
        )
    return sorted(entries, key=lambda entry: (entry.path, entry.frame))  # a volume's rows together


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and its cells, by the name of their column."""
    text = io.StringIO(_read_text(path), newline="")
    separator, header_line, header = _find_header(path, text)
    columns = _columns(path, header)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            line = header_line + reader.line_num
            if cells == header or not "".join(cells).strip():
                continue
            if "".join(cells[len(header) :]).strip():
                raise OctkerasError(
                    f"{path}, line {line}: there are {len(cells)} cells under {len(header)} "
                    f"headings. Put quotes around a value that holds {separator!r}."
                )
            cells += [""] * (len(header) - len(cells))
            yield (
                line,
                {name: _clean(cells[at]) for name, at in columns.items()},
            )
    except csv.Error as error:
        raise OctkerasError(f"{path}, line {header_line + reader.line_num}: {error}.") from error


def _clean(cell: str) -> str:
    return unescape(cell).rstrip("\0").strip()  # fixed-width exports pad with NUL


def _read_text(path: Path) -> str:
    if (size := path.stat().st_size) > MAX_CSV_BYTES:
        raise OctkerasError(f"{path} has {size:,} bytes; the limit for a CSV is {MAX_CSV_BYTES:,}.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise OctkerasError(
            f"{path} is not UTF-8 text. A data set is a folder of class folders or a CSV file; "
            'in Excel, save it as "CSV UTF-8".'
        ) from error


def _find_header(path: Path, text: io.StringIO) -> tuple[str, int, list[str]]:
    """Read up to the line that names a path and a label. Its separator is the file's."""
    for number, line in enumerate(islice(text, _MAX_TITLE_LINES), 1):
        for separator in _SEPARATORS:
            start = [line[: csv.field_size_limit()]]
            cells = next(csv.reader(start, delimiter=separator, skipinitialspace=True))
            keys = set(map(_key, cells))
            if keys & set(_HEADINGS["path"]) and keys & set(_HEADINGS["label"]):
                return separator, number, cells
    raise OctkerasError(
        f"{path} has no header row with the columns path and label. Start it with a line such as "
        "path,label,patient (frame and split are optional too)."
    )


def _columns(path: Path, header: list[str]) -> dict[str, int]:
    keys = [_key(heading) for heading in header]
    columns = {}
    for name, headings in _HEADINGS.items():
        accepted = (name,) if name in keys else headings
        places = [place for place, key in enumerate(keys) if key in accepted]
        if len(places) > 1:
            rivals = " and ".join(repr(header[place]) for place in places)
            raise OctkerasError(
                f"{path}: the columns {rivals} could each be the {name}. Call just one {name!r}."
            )
        if places:
            columns[name] = places[0]
    return columns


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _locate(folder: str, name: str) -> str:
    """Accents are composed on most systems and decomposed on macOS; a CSV may come from either."""
    if not name.isascii():
        spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
        name = next((it for it in spellings if Path(folder, it).exists()), name)
    return os.path.normpath(Path(folder, name))


def _entry(cells: dict[str, str], folder: str) -> Entry:
    for name in ("path", "label"):
        if not cells[name]:
            raise OctkerasError(f"the {name} is empty. Fill it in, or delete the row.")
    if "\n" in cells["path"] + cells["label"]:
        raise OctkerasError("a quotation mark on this line or an earlier one is not closed.")
    for name in ("label", "patient"):
        if _CONTROL.search(cells.get(name, "")):
            raise OctkerasError(
                f"the {name} {cells[name]!r} holds a character that cannot be seen, and would "
                f"count as another {name}. Type it again."
            )
    path = _locate(folder, cells["path"].replace("\\", "/"))
    label = tidy(cells["label"])
    patient = tidy(cells["patient"]) if "patient" in cells else patient_named(path, label)
    if _ROUNDED_BY_A_SPREADSHEET.fullmatch(patient):
        raise OctkerasError(
            f"the patient {patient!r} is a long id that a spreadsheet has rounded, which merges "
            "patients. Format the column as text, and enter the ids again."
        )
    frame = _WHOLE_NUMBER.fullmatch(cells.get("frame") or "0")
    if frame is None:
        raise OctkerasError(
            f"the frame is {cells['frame']!r}. Give one whole number a row, counting from 0."
        )
    split = split_named(cells["split"]) if cells.get("split") else ""
    if split is None:
        raise OctkerasError(f"the split is one of {', '.join(SPLITS)}; got {cells['split']!r}.")
    return Entry(path, int(frame[1]), label, patient, split, whole_file=not cells.get("frame"))
