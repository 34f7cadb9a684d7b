"""Heidelberg's `.vol` and `.e2e`.

The layouts are those on which RETIMAT, OCT-Converter and eyepy agree. The last two are not used:
they reverse the mantissa's bits in `.e2e` pixels, and refuse anonymised files.
"""

import io
import struct
from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache, partial
from typing import BinaryIO, NamedTuple

import numpy as np

from octkeras.data.formats.frames import (
    Frame,
    Tags,
    UnreadableError,
    check_size,
    eye_from,
    text_from,
)

DEVICE = "Spectralis"
# Width, frames, height; the fundus picture's size; eye, B-scan header's size, patient, visit, day.
_VOL = struct.Struct("<12x3I24x2I28x4s12xI36x21s15x24sd")
_VOL_HEADER = 2048
_DAY_ZERO = date(1899, 12, 30)

_E2E_BUNDLE, _E2E_BUNDLE_HEADER = b"E2EMultipleVolumeFile", 64
_MAIN_DIRECTORY = 36
_DIRECTORY = struct.Struct("<36x3I4x")  # slots, the last directory, the one before this
_SLOT = struct.Struct("<3I4x3Ii4xI4x")
_RECORD_HEADER = 60
_PATIENT, _LATERALITY, _IMAGE = 9, 11, 2**30
_IMAGE_HEADER = struct.Struct("<4xI4x2I")  # kind, height, width
_B_SCAN = 0x02200201  # the other kind of image is the infrared fundus picture
_MAX_SLOTS = 2**21
_CUT_SHORT = "it ends before its last record does. Copy or export it again."


class _Slot(NamedTuple):
    position: int
    start: int
    size: int
    patient: int
    study: int
    series: int
    slice: int
    kind: int


def open_vol(stream: BinaryIO) -> list[Frame]:
    fields = _VOL.unpack(stream.read(_VOL.size).ljust(_VOL.size, b"\0"))
    width, count, height, fundus_width, fundus_height, eye, header, patient, visit, day = fields
    check_size(height, width, count)
    dated = str(_DAY_ZERO + timedelta(int(day))) if 1 <= day < 1e6 else None
    tags = Tags(text_from(patient), eye_from(text_from(eye)), dated, None, text_from(visit), DEVICE)
    first, size = _VOL_HEADER + fundus_width * fundus_height + header, 4 * height * width

    def decode(index: int) -> np.ndarray:
        content = _read(stream, first + index * (header + size), size)
        return _display(np.frombuffer(content, "<f4").reshape(height, width))

    return [Frame(partial(decode, index), tags) for index in range(count)]


def open_e2e(stream: BinaryIO) -> list[Frame]:
    """Give the B-scans of every series in the file, one series after another."""
    origin = _E2E_BUNDLE_HEADER * stream.read(_E2E_BUNDLE_HEADER).startswith(_E2E_BUNDLE)
    slots = [slot for slot in _slots(stream, origin) if slot.start > slot.position]  # those in use

    def content(slot: _Slot, offset: int, size: int) -> bytes:
        return _read(stream, origin + slot.start + _RECORD_HEADER + offset, size)

    def decode(slot: _Slot, height: int, width: int) -> np.ndarray:
        codes = np.frombuffer(content(slot, _IMAGE_HEADER.size, 2 * height * width), "<u2")
        return _e2e_greys()[codes].reshape(height, width)

    patients = {
        it.patient: content(it, 102, 25) for it in slots if it.kind == _PATIENT and it.size >= 127
    }
    eyes = {it[3:6]: content(it, 14, 1) for it in slots if it.kind == _LATERALITY and it.size > 14}
    images = [it for it in slots if it.kind == _IMAGE and it.size >= _IMAGE_HEADER.size]
    frames: list[Frame] = []
    for slot in sorted(images, key=lambda it: it[3:7]):
        kind, height, width = _IMAGE_HEADER.unpack(content(slot, 0, _IMAGE_HEADER.size))
        if kind == _B_SCAN and height * width and slot.size > _IMAGE_HEADER.size:
            check_size(height, width, len(frames) + 1)
            tags = Tags(
                patient=text_from(patients.get(slot.patient, b"")),
                eye=eye_from(text_from(eyes.get(slot[3:6], b""))),
                series="-".join(map(str, slot[3:6])),
                study=str(slot.study),
                device=DEVICE,
            )
            frames.append(Frame(partial(decode, slot, height, width), tags))
    return frames


def _slots(stream: BinaryIO, origin: int) -> Iterator[_Slot]:
    """Each directory names the one before it."""
    _, place, _ = _DIRECTORY.unpack(_read(stream, origin + _MAIN_DIRECTORY, _DIRECTORY.size))
    total = 0
    while place:
        count, _, before = _DIRECTORY.unpack(_read(stream, origin + place, _DIRECTORY.size))
        if (total := total + max(count, 512)) > _MAX_SLOTS:
            raise UnreadableError("its directories do not come to an end. Export it again.")
        listing = _read(stream, origin + place + _DIRECTORY.size, count * _SLOT.size)
        yield from map(_Slot._make, _SLOT.iter_unpack(listing))
        place = before


def _read(stream: BinaryIO, start: int, size: int) -> bytes:
    stream.seek(start, io.SEEK_SET)
    if len(content := stream.read(size)) < size:
        raise UnreadableError(_CUT_SHORT)
    return content


@cache
def _e2e_greys() -> np.ndarray:
    """The grey of each code, which is a float of no sign, 6 bits of exponent and 10 of mantissa."""
    codes = np.arange(2**16)
    return _display(np.ldexp(1 + codes % 1024 / 1024, codes // 1024 - 63))


def _display(intensities: np.ndarray) -> np.ndarray:
    """The usual fourth root. The largest float marks a pixel without data."""
    valid = np.where((intensities > 0) & (intensities < 1e30), intensities, 0)
    return np.rint(255 * np.sqrt(np.sqrt(valid.clip(0, 1)))).astype(np.uint8)
