"""From what a clinic exported to B-scans in their order, each with its series and its eye."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np

from octkeras.data import heyex
from octkeras.data.folders import is_clutter, natural, walk
from octkeras.data.formats.detection import SIGNATURE_BYTES, is_dicom, is_scan_format
from octkeras.data.formats.frames import Tags
from octkeras.data.manifests import list_scans
from octkeras.data.scans import (
    PassedOver,
    Scan,
    ScanError,
    Source,
    Upload,
    is_small,
    name_of,
    open_source,
    open_stream,
)
from octkeras.data.threads import map_ahead, thread_count

_KINDS = (str, os.PathLike, np.ndarray, Upload)
_CIRRUS_EXTRAS = re.compile(r"_O[DS]_sn\d+_(?:\w+\.bin|noise\.img)$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Listed:
    """A source, with what is known of it from outside.

    Attributes:
        frame: The one frame to read, or None for all.
        stated: The user gave the tags, so nothing else tells eyes apart.
        fault: Why it is not to be read.
        label: Passed through to what is read.
    """

    source: Source
    tags: Tags = field(default_factory=Tags)
    frame: int | None = None
    stated: bool = False
    fault: ScanError | None = None
    label: object = None


@dataclass(frozen=True, eq=False)
class Found:
    """A B-scan, or the error that ended its source at `frame`.

    Attributes:
        case: The same for all the scans of one eye at one visit, and for no other.
        slice: Its place in its series, from 0.
    """

    scan: Scan | ScanError
    frame: int
    tags: Tags
    case: str
    slice: int
    label: object = None


type Sources = Source | Listed | Iterable[Source | Listed]


def read_all(
    sources: Sources, passed_over: list[str] | None = None, *, sort: bool = False
) -> Iterator[Found]:
    """Decode in threads, in order. Files that hold no B-scan are added to `passed_over`.

    Args:
        sort: Also put the files that were named one by one in natural order, as an eye needs.
    """
    counts, arrays, last, folder = Counter[tuple[str, str | None]](), 0, None, None
    for listed, scans in map_ahead(_begin, find_sources(sources, sort=sort), thread_count()):
        name = name_of(listed.source) if isinstance(listed.source, _KINDS) else ""
        if isinstance(listed.source, np.ndarray):
            name = f"array {(arrays := arrays + 1)}"
        if folder != (folder := os.path.dirname(name)):  # noqa: PTH120
            last = None
            if not listed.stated:
                counts.clear()
        for frame, scan in scans:
            if isinstance(scan, PassedOver):
                (passed_over if passed_over is not None else []).append(scan.path)
                continue
            if isinstance(scan, Scan):
                tags, case = _identify(listed, scan.tags, name, scan.frames)
                last = (tags, case) if scan.frames == 1 and tags.series != name else None
            elif last and listed.tags == Tags() and not frame:
                tags, case = last  # a damaged slice, whose tags are lost with it
            else:
                tags, case = _identify(listed, Tags(), name, 1 + frame)
            yield Found(scan, frame, tags, case, counts[case, tags.series], listed.label)
            counts[case, tags.series] += 1


def find_sources(sources: Sources, *, sort: bool = False) -> Iterator[Listed]:
    for folder, group in groupby(files_of(sources), _folder):
        files: Iterable[Listed] = group
        yield from files if folder is None else _in_order(list(files), folder, sort)


def files_of(sources: Sources) -> Iterator[Listed]:
    """Replace each folder by its files and, if only CSV files are named, each by its rows.

    System files and documents in a folder are passed over. Anything that was named outright is
    kept, a missing path or a folder without scans too, so that reading it says what is wrong.
    """
    named = [sources] if isinstance(sources, (*_KINDS, Listed)) else sources
    if isinstance(named, Sequence) and named and all(map(_is_table, named)):
        named = [
            Listed(
                row.path,
                tags,
                None if row.whole_file else row.frame,
                bool(tags.patient or tags.series),
            )
            for table in named
            for row in list_scans(Path(str(table)))
            for tags in [Tags(row.patient, row.eye, row.visit, row.series)]
        ]
    for it in named:
        yield from _files(it if isinstance(it, Listed) else Listed(it))


def _is_table(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".csv", ".tsv")


def _files(listed: Listed) -> Iterator[Listed]:
    source = listed.source
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112  "" is not "."
        files = walk(os.fspath(source))
        yield from (replace(listed, source=path) for path in chain([next(files, source)], files))
    else:
        yield listed


def _folder(listed: Listed) -> str | None:
    has_name = isinstance(listed.source, str | os.PathLike | Upload)
    return os.path.dirname(name_of(listed.source)) if has_name else None  # noqa: PTH120


def _in_order(files: list[Listed], folder: str, sort: bool) -> Iterator[Listed]:
    """One folder's files: those of an export's XML first, and DICOM by its instance numbers."""
    names = {id(it): os.path.basename(name_of(it.source)).casefold() for it in files}  # noqa: PTH119
    by_name, uploaded = {names[id(it)]: it for it in files}, isinstance(files[0].source, Upload)
    indexes: list[Source] = [it.source for it in files if names[id(it)].endswith(".xml")]
    if not uploaded and os.access(folder or ".", os.R_OK):
        indexes = [*heyex.indexes_in(folder or ".")]
    for index in indexes:
        with open_stream(index) as stream:  # type: ignore[arg-type]
            if not heyex.is_export(content := stream.read(heyex.MAX_XML_BYTES)):
                continue
        names.pop(id(by_name.get(Path(name_of(index)).name.casefold())), None)
        try:
            listed = list(heyex.pictures(content))
        except (ParseError, ValueError, LookupError) as error:
            yield Listed(index, fault=ScanError(name_of(index), f"its XML is damaged ({error})."))
            continue
        present = sum(it.name.casefold() in by_name for it in listed)
        for name, tags, is_b_scan in listed if present else ():
            path = os.path.join(folder, name)  # noqa: PTH118
            if own := by_name.get(name.casefold()):
                fault = None if is_b_scan else PassedOver(path, "it is a fundus image.")
                names.pop(id(own), None)
                yield replace(own, tags=own.tags.over(tags), fault=fault)
            elif is_b_scan and (uploaded or not Path(path).exists()):
                missing = ScanError(path, "the export's XML names it, but it is missing.")
                yield replace(files[0], source=path, tags=files[0].tags.over(tags), fault=missing)

    rest = [it for it in files if id(it) in names]
    if uploaded:
        rest = [it for it in rest if not (folder and _is_sent_clutter(it.source))]
    if sort and not files[0].stated:
        rest.sort(key=lambda it: natural(names[id(it)]))
    if (
        len(rest) > 1
        and not rest[0].stated
        and any(is_dicom(_head(it.source)) for it in (rest[0], rest[len(rest) // 2], rest[-1]))
    ):
        rest.sort(key=_dicom_place)
    for it in rest:
        stem, suffix = os.path.splitext(name := names[id(it)])  # noqa: PTH122
        if _CIRRUS_EXTRAS.search(name) or (
            suffix in (".raw", ".zraw") and f"{stem}.mhd" in by_name
        ):
            yield replace(it, fault=PassedOver(name_of(it.source), "it goes with another file."))
        else:
            yield it


def _is_sent_clutter(source: Source) -> bool:
    return is_clutter(name_of(source)) and not is_scan_format(_head(source))


def _head(source: Source) -> bytes:
    try:
        with open_stream(source) as stream:  # type: ignore[arg-type]
            return stream.read(SIGNATURE_BYTES)
    except Exception:  # reading it will tell what is wrong
        return b""


def _dicom_place(listed: Listed) -> tuple[bool, str, int]:
    from octkeras.data.formats.dicom import place_in_series

    try:
        with open_stream(listed.source) as stream:  # type: ignore[arg-type]
            return (
                (False, *place_in_series(stream))
                if is_dicom(_head(listed.source))
                else (True, "", 0)
            )
    except Exception:  # reading it will tell what is wrong
        return True, "", 0


def _identify(listed: Listed, own: Tags, name: str, frames: int) -> tuple[Tags, str]:
    """A scan's tags, and its `case`. With no other identity, a folder of slices is an eye."""
    tags, folder = listed.tags.over(own), os.path.dirname(name)  # noqa: PTH120
    is_slice = frames == 1 and not (own.device and not own.series)
    place = (folder or ".") if is_slice else name
    if listed.stated:
        case = [tags.patient, tags.eye, tags.visit, None if tags.patient else tags.series]
    elif tags.patient and tags.eye and (tags.study or tags.visit):
        case = [tags.patient, tags.eye, tags.visit, tags.study]
    else:
        case = [
            tags.patient,
            tags.eye,
            tags.visit,
            place,
            None if tags.eye and frames > 1 else tags.series,
        ]
    series = tags.series or ("" if listed.stated and is_slice else place)
    return replace(tags, series=series, visit=tags.visit or tags.study), repr(
        [it or "" for it in case]
    )


def _begin(listed: Listed) -> tuple[Listed, Iterator[tuple[int, Scan | ScanError]]]:
    """Decode a small file's first B-scan now. The rest wait, so that volumes do not pile up."""
    scans = _read(listed)
    return listed, chain([next(scans)], scans) if is_small(listed.source) else scans


def _read(listed: Listed) -> Iterator[tuple[int, Scan | ScanError]]:
    """Each B-scan, then the error that ended the source, if any, and the frame at which it did."""
    frame = listed.frame or 0
    try:
        if listed.fault:
            raise listed.fault
        with open_source(listed.source) as opened:
            for frame in range(len(opened.frames)) if listed.frame is None else [listed.frame]:
                yield frame, opened.read(frame)
    except ScanError as error:
        yield frame, error
