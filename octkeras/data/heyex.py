"""The XML file of a Heidelberg export, which puts its pictures in order and says whose."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree import ElementTree

from octkeras.data.entries import known
from octkeras.data.formats.frames import Tags, eye_from

MAX_XML_BYTES = 2**27
_MARK = b"<HEDX"


class Picture(NamedTuple):
    name: str
    tags: Tags
    is_b_scan: bool


def is_export(head: bytes) -> bool:
    return _MARK in head[:1024].replace(b"\0", b"")


def indexes_in(folder: str | Path) -> list[Path]:
    """The folder's XML files that are of an export."""
    found = []
    for path in sorted(Path(folder).glob("[!.]*.xml", case_sensitive=False)):
        if path.is_file() and path.stat().st_size <= MAX_XML_BYTES:
            with path.open("rb") as stream:
                found += [path] * is_export(stream.read(1024))
    return found


def pictures(content: bytes) -> Iterator[Picture]:
    """Raises `ElementTree.ParseError` if the XML is damaged."""

    def text(element: ElementTree.Element, path: str) -> str:
        return known(element.findtext(path) or "")

    for patient in ElementTree.fromstring(content).iter("Patient"):
        for study in patient.iter("Study"):
            day = [text(study, f"StudyDate/Date/{part}") for part in ("Year", "Month", "Day")]
            for series in study.iter("Series"):
                for image in sorted(series.iter("Image"), key=_number):
                    tags = Tags(
                        patient=text(patient, "PatientIDList/PatientID/ID") or text(patient, "ID"),
                        eye=eye_from(text(image, "Laterality") or text(series, "Laterality")),
                        visit="{}-{:0>2}-{:0>2}".format(*day) if all(day) else None,
                        series=text(series, "ID"),
                        study=text(study, "ID"),
                        device=text(series, "GeneralEquipment/ManufacturerModelName"),
                    )
                    if name := PureWindowsPath(text(image, "ImageData/ExamURL")).name:
                        yield Picture(name, tags, text(image, "ImageType/Type") == "OCT")


def _number(image: ElementTree.Element) -> int:
    text = (image.findtext("ImageNumber") or image.findtext("ID") or "").strip()
    return int(text) if text.isdecimal() else 0
