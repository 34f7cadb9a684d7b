"""A data set's row, and what the names of its files and folders can tell."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

SPLITS = ("train", "validation", "calibration", "test")

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("cal", "calib", "calibration"), "calibration"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Kermany's CNV-81630-4.jpeg and OCTDL's erm_1043186_1.jpg, and copies such as "CNV-81630-4 (1)".
_CLASS_PATIENT_NUMBER = re.compile(r"(?:^|[/\\])([^/\\]+?)([-_])(\d+)\2\d+(?:[ _.(][^/\\]*)?$")
_PUBLISHED_CLASSES = {"cnv", "dme", "drusen", "normal", "amd", "erm", "no", "rao", "rvo", "vid"}
_MISSING = re.compile(
    r"#?n[/.]?[av]\.?|<na>|nan|none|null|unknown|missing|anonym(ous|i[sz]ed)?|[-\u2013\u2014?.]+",
    re.I,
)


class Entry(NamedTuple):
    """One labelled B-scan. `whole_file` says that no frame was named, so there must be only one.

    `chosen` marks a scan that was picked for being hard, which may train but never calibrate.
    `of_eye` says that the label is the whole eye's.
    """

    path: str
    frame: int
    label: str
    patient: str
    split: str
    whole_file: bool
    source: str = ""
    eye: str = ""
    visit: str = ""
    series: str = ""
    chosen: bool = False
    of_eye: bool = False


def label_classes(label: str) -> list[str]:
    """The classes that a label allows: one, or several if it is partial, as "CNV|DRUSEN" is."""
    return [name for part in label.split("|") if (name := part.strip())] or [label]


def joined_label(classes: Iterable[str]) -> str:
    return "|".join(sorted(set(classes)))


def patient_of_source(source: str, patient: str) -> str:
    """An id that no other source can have, since clinics number their patients alike."""
    return f"{source}:{patient}" if source and patient else patient


def known(text: str) -> str:
    """An id, or "" for the words that people and programs write where they have none."""
    return "" if _MISSING.fullmatch(text := tidy(text)) else text


def tidy(name: str) -> str:
    """Drop stray spaces, and compose accents as every system but macOS does."""
    return unicodedata.normalize("NFC", name).strip()


def split_named(name: str) -> str | None:
    return _SPLIT_NAMES.get(name.strip().casefold())


def patient_named(path: str, label: str) -> str:
    """The patient in a file name of the form CLASS-PATIENT-N, or "".

    The name must start with a class: in IMG-0001-0002.jpg the first number is a series.
    """
    name = _CLASS_PATIENT_NUMBER.search(path, max(path.rfind("/"), 0))
    if name and tidy(name[1]).casefold() in (label.casefold(), *_PUBLISHED_CLASSES):
        return name[3]
    return ""
