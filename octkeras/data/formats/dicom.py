"""DICOM. pydicom reads the tags and cuts out the frames; compressed ones go to a codec."""

from functools import cache, partial
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import pydicom
import simplejpeg
from pydicom import encaps, filereader, uid
from pydicom.pixels import apply_color_lut, pixel_array

from octkeras.data.formats.arrays import full_scale, to_grey
from octkeras.data.formats.frames import Frame, UnreadableError, check_size, eye_from

_END_OF_IMAGE = b"\xff\xd9"
# pydicom's own plug-in for lossless and 12-bit JPEG is under the GPL; imagecodecs is BSD.
_CODECS: dict[str, Any] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}
_SYNTAX_BY_ENCODING = {  # (implicit VR, little endian)
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
}


def open_dicom(stream: BinaryIO) -> list[Frame]:
    header = _read_header(stream)
    if "Rows" not in header:
        kind = uid.UID(header.get("SOPClassUID") or "unknown kind").name
        raise UnreadableError(f"this DICOM file ({kind}) holds no image.")
    count = int(header.get("NumberOfFrames") or 1)
    check_size(header.Rows, header.Columns, count)

    stream.seek(0)
    dataset = pydicom.dcmread(stream, force=True)
    if "PixelData" not in dataset:
        raise UnreadableError("it ends before its pixels do. Copy or export it again.")
    if "TransferSyntaxUID" not in dataset.file_meta:  # archives store data sets without a header
        implicit, little = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = _SYNTAX_BY_ENCODING[bool(implicit), bool(little)]

    @cache
    def codestreams() -> list[bytes]:
        return list(encaps.generate_frames(dataset.PixelData, number_of_frames=count))

    def decode(index: int) -> np.ndarray:
        if dataset.file_meta.TransferSyntaxUID not in _CODECS:
            return _display(pixel_array(dataset, index=index), dataset, index)
        if len(codestreams()) != count:
            raise UnreadableError(f"it announces {count} frames and holds {len(codestreams())}.")
        return _display(_decompress(codestreams()[index], dataset), dataset, index)

    patient, study = _text(dataset, "PatientID"), _text(dataset, "StudyInstanceUID")
    return [Frame(partial(decode, i), patient, _eye(dataset, i), study) for i in range(count)]


def _read_header(stream: BinaryIO) -> pydicom.Dataset:
    # pydicom inflates a deflated file whole before it reads a tag, so no limit could be kept.
    filereader.read_preamble(stream, force=True)
    meta = filereader.read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        raise UnreadableError("deflated DICOM is not read. Export it uncompressed or as JPEG 2000.")
    stream.seek(0)
    return pydicom.dcmread(stream, stop_before_pixels=True, force=True)


def _decompress(codestream: bytes, dataset: pydicom.Dataset) -> np.ndarray:
    """Decode into a buffer of the announced size, so that a larger codestream is refused."""
    if _END_OF_IMAGE not in codestream[-16:]:  # items are padded after the marker
        raise UnreadableError("a compressed frame is cut short. Copy or export it again.")
    syntax, channels = dataset.file_meta.TransferSyntaxUID, dataset.SamplesPerPixel
    if channels not in (1, 3):
        raise UnreadableError(f"it has {channels} samples a pixel, where grey has 1 and colour 3.")
    shape = (dataset.Rows, dataset.Columns, channels)
    if syntax == uid.JPEGBaseline8Bit:
        grey = np.empty(shape[:2], np.uint8)
        if simplejpeg.decode_jpeg_header(codestream)[:2] != grey.shape:
            raise UnreadableError("a compressed frame is not of the size that its tags announce.")
        return simplejpeg.decode_jpeg(codestream, "GRAY", strict=True)[..., 0]
    signed = dataset.PixelRepresentation == 1 and syntax in uid.JPEG2000TransferSyntaxes
    dtype = f"{'i' if signed else 'u'}{1 if dataset.BitsStored <= 8 else 2}"
    return _CODECS[syntax](codestream, out=np.empty(shape if channels > 1 else shape[:2], dtype))


def _display(pixels: np.ndarray, dataset: pydicom.Dataset, index: int) -> np.ndarray:
    """Turn stored values into the grey levels that a viewer shows."""
    bits = dataset.BitsStored
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return to_grey(apply_color_lut(pixels, dataset))
    window = _group(dataset, index, "FrameVOILUTSequence")
    if bits > 8 and (width := _number(window, "WindowWidth", 0)) > 0:
        rescale = _group(dataset, index, "PixelValueTransformationSequence")
        values = pixels * _number(rescale, "RescaleSlope", 1)
        values += _number(rescale, "RescaleIntercept", 0)
        grey = to_grey(((values - _number(window, "WindowCenter", 0)) / width + 0.5) * 256, 256)
    elif bits >= 16 or dataset.PixelRepresentation == 1:
        grey = to_grey(pixels, full_scale(pixels))  # such tags tell the container, not the range
    else:
        grey = to_grey(pixels, 2**bits)
    return 255 - grey if dataset.PhotometricInterpretation == "MONOCHROME1" else grey


def _group(dataset: pydicom.Dataset, index: int, name: str) -> pydicom.Dataset:
    """Where a frame's tags are: in its own functional group, the shared one, or at the top."""
    own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[index : index + 1]
    for groups in (*own, *(dataset.get("SharedFunctionalGroupsSequence") or [])):
        if groups.get(name):
            return groups.get(name)[0]
    return dataset


def _eye(dataset: pydicom.Dataset, index: int) -> str | None:
    side = _group(dataset, index, "FrameAnatomySequence").get("FrameLaterality")
    return eye_from(side or dataset.get("ImageLaterality") or dataset.get("Laterality"))


def _number(dataset: pydicom.Dataset, name: str, default: float) -> float:
    value = dataset.get(name)
    return default if value in (None, "") else float(np.ravel(value)[0])  # the first of several


def _text(dataset: pydicom.Dataset, name: str) -> str | None:
    return str(dataset.get(name) or "").strip() or None
