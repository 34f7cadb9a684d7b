"""CSV files that list scans, as spreadsheets and people save them."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from octkeras.contract import OctkerasError
from octkeras.data.entries import known, split_named, tidy
from octkeras.data.writing import unescape

MAX_CSV_BYTES = 2**28
# Headings are compared without case, spaces or punctuation. The first of each is the column's own.
HEADINGS = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image"),
    "label": ("label", "class", "diagnosis", "disease"),
    "patient": ("patient", "patientid", "subject", "subjectid"),
    "frame": ("frame", "frameindex", "slice", "bscan"),
    "split": ("split", "subset", "partition"),
    "source": ("source",),
    "eye": ("eye", "laterality", "side"),
    "visit": ("visit", "visitid", "visitdate", "studydate", "examdate", "date"),
    "series": ("series", "seriesid"),
    "selection": ("selection",),
    "level": ("level",),
}
_MAX_TITLE_LINES = 50
_SEPARATORS = ",;\t|"
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f\u200b\ufeff]")
# A column of numbers with one empty cell is saved as floats, so 17 becomes 17.0.
_WHOLE_NUMBER = re.compile(r"(\d+)(?:[.,]0{1,2})?", re.ASCII)

type Cells = dict[str, str]
type Headings = Mapping[str, Sequence[str]]


def read_sheet[T](
    path: Path, wanted: Headings, required: Sequence[str], convert: Callable[[Cells], T]
) -> dict[T, int]:
    """Convert each row's cells, and give the line of each result. A row given twice counts once.

    Args:
        wanted: The columns to read, `path` among them, each with the headings that it may have.
        required: Those that the file must have. The cells leave out any other that it lacks.
    """
    text = io.StringIO(_read_text(path), newline="")
    separator, header_line, header = _find_header(path, text, [wanted[it] for it in required])
    rows = dict(_rows(path, text, separator, header_line, header))
    columns = _columns(path, header, wanted)
    if "split" in wanted and "split" not in columns:
        columns |= _unnamed_split(path, header, rows, set(columns.values()))
    results: dict[T, int] = {}
    for line, row in rows.items():
        try:
            cells = {name: _clean(name, row[at]) for name, at in columns.items()}
            cells["path"] = _locate(path.parent, filled(cells, "path"))
            results.setdefault(convert(cells), line)
        except OctkerasError as error:
            raise OctkerasError(f"{path}, line {line}: {error}") from None
    return results


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def filled(cells: Cells, name: str) -> str:
    if not cells[name]:
        raise OctkerasError(f"the {name} is empty. Fill it in, or delete the row.")
    return cells[name]


def identifier(cells: Cells, name: str) -> str:
    """The id in a cell, or "" where the cell says that there is none."""
    text = known(cells.get(name, ""))
    if _ROUNDED_BY_A_SPREADSHEET.fullmatch(text):
        raise OctkerasError(
            f"the {name} {text!r} is a long id that a spreadsheet has rounded, which merges "
            "ids. Format the column as text, and enter the ids again."
        )
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(text)) else text


def frame_number(cells: Cells) -> int | None:
    if not (text := known(cells.get("frame", ""))):
        return None
    if not (number := _WHOLE_NUMBER.fullmatch(text)) or len(number[1]) > 9:
        raise OctkerasError(f"the frame or slice is {text!r}. Give a whole number from 0.")
    return int(number[1])


def _read_text(path: Path) -> str:
    if (size := path.stat().st_size) > MAX_CSV_BYTES:
        raise OctkerasError(f"{path} has {size:,} bytes; the limit for a CSV is {MAX_CSV_BYTES:,}.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise OctkerasError(
            f"{path} is not UTF-8 text. Give a folder or a CSV file; "
            'in Excel, save it as "CSV UTF-8".'
        ) from error


def _find_header(
    path: Path, text: io.StringIO, required: list[Sequence[str]]
) -> tuple[str, int, list[str]]:
    """Read up to the line that names the required columns. Its separator is the file's."""
    for number, line in enumerate(islice(text, _MAX_TITLE_LINES), 1):
        for separator in _SEPARATORS:
            start = [line[: csv.field_size_limit()]]
            cells = next(csv.reader(start, delimiter=separator, skipinitialspace=True))
            keys = set(map(heading_key, cells))
            if all(keys.intersection(headings) for headings in required):
                return separator, number, cells
    names = [headings[0] for headings in required]
    raise OctkerasError(
        f"{path} has no header row that names the {' and the '.join(names)}. "
        f"Start it with a line such as {','.join(names)},patient"
    )


def _rows(
    path: Path, text: io.StringIO, separator: str, header_line: int, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number, and a cell for each heading."""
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
            yield line, cells + [""] * (len(header) - len(cells))
    except csv.Error as error:
        raise OctkerasError(f"{path}, line {header_line + reader.line_num}: {error}.") from error


def _columns(path: Path, header: list[str], wanted: Headings) -> dict[str, int]:
    keys = [heading_key(heading) for heading in header]
    columns: dict[str, int] = {}
    for name, headings in wanted.items():
        accepted = headings[:1] if headings[0] in keys else headings
        places = [place for place, key in enumerate(keys) if key in accepted]
        columns |= _only_one(path, header, name, places)
    return columns


def _unnamed_split(
    path: Path, header: list[str], rows: Mapping[int, list[str]], taken: set[int]
) -> dict[str, int]:
    """A column of `train` and `test` is the split under any heading. Ignoring it would leak."""
    values = {
        at: {row[at].strip() for row in rows.values()} - {""}
        for at in range(len(header))
        if at not in taken
    }
    places = [at for at, words in values.items() if words and all(map(split_named, words))]
    return _only_one(path, header, "split", places)


def _only_one(path: Path, header: list[str], name: str, places: list[int]) -> dict[str, int]:
    if len(places) > 1:
        rivals = " and ".join(repr(header[place]) for place in places)
        raise OctkerasError(
            f"{path}: the columns {rivals} could each be the {name}. Call just one {name!r}."
        )
    return {name: places[0]} if places else {}


def _clean(name: str, cell: str) -> str:
    cell = unescape(cell).rstrip("\0").strip()  # fixed-width exports pad with NUL
    if "\n" in cell:
        raise OctkerasError("a quotation mark on this line or an earlier one is not closed.")
    if name == "path":
        return cell.replace("\\", "/")
    if _CONTROL.search(cell):
        raise OctkerasError(
            f"the {name} {cell!r} holds a character that cannot be seen, and would "
            f"count as another {name}. Type it again."
        )
    return tidy(cell)


def _locate(folder: Path, name: str) -> str:
    """Accents are composed on most systems and decomposed on macOS; a CSV may come from either."""
    if not name.isascii():
        spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
        name = next((it for it in spellings if Path(folder, it).exists()), name)
    return os.path.normpath(Path(folder, name))
