"""DICOM: a file's tags and frames. Its stored values and their display have a module each."""

from functools import cache, partial
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import filereader, uid

from octkeras.data.formats.dicom_display import display, frame_tags, value_range
from octkeras.data.formats.dicom_values import frame_reader
from octkeras.data.formats.frames import Frame, UnreadableError, check_size, eye_from

_SYNTAX_BY_ENCODING = {  # (implicit VR, little endian)
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def open_dicom(stream: BinaryIO) -> list[Frame]:
    dataset = _read_header(stream)
    if "Rows" not in dataset:
        kind = uid.UID(dataset.get("SOPClassUID") or "unknown kind").name
        raise UnreadableError(f"this DICOM file ({kind}) holds no image.")
    count = int(dataset.get("NumberOfFrames") or 1)
    check_size(dataset.Rows, dataset.Columns, count)
    _read_pixels(stream, dataset)

    stored = frame_reader(dataset, count)
    limits = cache(lambda: value_range(dataset, stored, count))

    def decode(index: int) -> np.ndarray:
        return display(stored(index), dataset, index, limits)

    patient, study = _text(dataset, "PatientID"), _text(dataset, "StudyInstanceUID")
    return [Frame(partial(decode, i), patient, _eye(dataset, i), study) for i in range(count)]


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
    return str(dataset.get(name) or "").strip() or None
