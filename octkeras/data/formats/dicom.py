"""DICOM: a file's tags and frames. Its stored values and their display have a module each."""

import re
from dataclasses import replace
from functools import cache, partial
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import filereader, uid

from octkeras.data.entries import known
from octkeras.data.formats.dicom_display import display, frame_tags, value_range
from octkeras.data.formats.dicom_values import frame_reader, frames_held
from octkeras.data.formats.frames import (
    Frame,
    NoBScanError,
    Tags,
    UnreadableError,
    check_size,
    eye_from,
)

_MAY_HOLD_B_SCANS = (
    f"{uid.OphthalmicTomographyImageStorage}.",
    f"{uid.SecondaryCaptureImageStorage}.",  # and its multi-frame kinds
)
_SYNTAX_BY_ENCODING = {  # (implicit VR, little endian)
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def open_dicom(stream: BinaryIO) -> list[Frame]:
    dataset = _read_header(stream)
    kind = uid.UID(
        dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or ""
    )
    is_standard = kind.startswith("1.2.840.10008.")
    if is_standard and not f"{kind}.".startswith(_MAY_HOLD_B_SCANS):
        raise NoBScanError(f"this DICOM file ({kind.name}) holds no B-scan.")
    if "Rows" not in dataset:
        error = UnreadableError if is_standard or not kind else NoBScanError
        raise error(f"this DICOM file ({kind.name or 'unknown kind'}) holds no image.")
    count = int(dataset.get("NumberOfFrames") or 1)
    check_size(dataset.Rows, dataset.Columns, count)
    _read_pixels(stream, dataset)
    if (held := frames_held(dataset)) > count:
        raise UnreadableError(f"it announces {count} and holds {held} frames. Export it again.")

    stored = frame_reader(dataset, count)
    limits = cache(lambda: value_range(dataset, stored, count))

    def decode(index: int) -> np.ndarray:
        return display(stored(index), dataset, index, limits)

    day = re.fullmatch(r"(\d{4})\D?(\d\d)\D?(\d\d)", _text(dataset, "StudyDate") or "")
    tags = Tags(
        patient=_text(dataset, "PatientID"),
        visit="-".join(day.groups()) if day else None,
        series=_text(dataset, "SeriesInstanceUID"),
        study=_text(dataset, "StudyInstanceUID"),
        device=_text(dataset, "ManufacturerModelName") or _text(dataset, "Manufacturer"),
    )
    return [Frame(partial(decode, i), replace(tags, eye=_eye(dataset, i))) for i in range(count)]


def place_in_series(stream: BinaryIO) -> tuple[str, int]:
    """A file's series and its instance number, by which single frames are put in order."""
    dataset = _read_header(stream)
    return _text(dataset, "SeriesInstanceUID") or "", int(dataset.get("InstanceNumber") or 0)


def _read_header(stream: BinaryIO) -> pydicom.Dataset:
    # pydicom inflates a deflated file whole before it reads a tag, so no limit could be kept.
    filereader.read_preamble(stream, force=True)
    meta = filereader.read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        raise UnreadableError("deflated DICOM is not read. Export it uncompressed or as JPEG 2000.")
    stream.seek(0)
    dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):  # archives store data sets without a header
        dataset.file_meta.TransferSyntaxUID = _SYNTAX_BY_ENCODING[_encoding(dataset)]
    return dataset


def _read_pixels(stream: BinaryIO, dataset: pydicom.Dataset) -> None:
    """Read on from where the header stopped."""
    dataset.update(filereader.read_dataset(stream, *_encoding(dataset)))
    if "FloatPixelData" in dataset or "DoubleFloatPixelData" in dataset:
        raise UnreadableError("it holds a map of floating-point values. Export the B-scans.")
    if not dataset.get("PixelData"):
        raise UnreadableError("it ends before its pixels do. Copy or export it again.")


def _encoding(dataset: pydicom.Dataset) -> tuple[bool, bool]:
    implicit, little = dataset.original_encoding
    return bool(implicit), bool(little)


def _eye(dataset: pydicom.Dataset, index: int) -> str | None:
    side = frame_tags(dataset, index, "FrameAnatomySequence").get("FrameLaterality")
    return eye_from(side or dataset.get("ImageLaterality") or dataset.get("Laterality"))


def _text(dataset: pydicom.Dataset, name: str) -> str | None:
    return known(str(dataset.get(name) or "")) or None
