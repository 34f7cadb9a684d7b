"""Heidelberg's `.vol` and `.e2e`, through eyepy's parsers and its copy of HEYEX's display curve.

eyepy's volume objects are passed by: they need a path, and refuse radial and circular patterns.
"""

import io
import struct
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from eyepy.core.utils import from_e2e_intensity, from_vol_intensity
from eyepy.io.he import e2e_format as e2e
from eyepy.io.he.vol_reader import vol_format

from octkeras.data.formats.frames import Frame, UnreadableError, check_size, eye_from

_VOL_SIZES = struct.Struct("<12x3I")  # width, frames, height
_E2E_IMAGE = struct.Struct("<4xI4x2I")  # kind, height, width
_E2E_BSCAN = 0x02200201  # the other kind of image is the infrared fundus picture
_E2E_RECORD_HEADER = 60
_E2E_BUNDLE, _E2E_BUNDLE_HEADER = b"E2EMultipleVolumeFile", 64


def open_vol(stream: BinaryIO) -> list[Frame]:
    width, frames, height = _VOL_SIZES.unpack(stream.read(_VOL_SIZES.size))
    check_size(height, width, frames)
    stream.seek(0)
    volume = vol_format.parse_stream(stream)
    tags = (_known(volume.patient_id), eye_from(volume.scan_position), _known(volume.visit_id))
    return [Frame(partial(_display, from_vol_intensity, b.data), *tags) for b in volume.bscans]


def open_e2e(stream: BinaryIO) -> list[Frame]:
    """Give the B-scans of every series in the file, one series after another."""
    if stream.read(_E2E_BUNDLE_HEADER).startswith(_E2E_BUNDLE):
        stream = io.BytesIO(stream.read())  # its offsets count from the end of that header
    records = _e2e_records(stream)

    def item(record: Any) -> Any:
        stream.seek(record.start)
        return e2e.datacontainer_format.parse_stream(stream).item

    def decode(record: Any) -> np.ndarray:
        return _display(from_e2e_intensity, item(record).data)

    kinds = e2e.TypesEnum
    patients = {r.patient_id: item(r).patient_id for r in records if r.type == kinds.patient}
    eyes = {_series(r): item(r).laterality.name for r in records if r.type == kinds.laterality}
    images = (record for record in records if record.type == kinds.image)
    frames: list[Frame] = []
    for record in sorted(images, key=lambda r: (_series(r), r.slice_id)):
        stream.seek(record.start + _E2E_RECORD_HEADER)
        kind, height, width = _E2E_IMAGE.unpack(stream.read(_E2E_IMAGE.size))
        if kind == _E2E_BSCAN:
            check_size(height, width, len(frames) + 1)
            patient, eye = patients.get(record.patient_id, ""), eyes.get(_series(record))
            tags = (_known(patient), eye_from(eye), str(record.study_id))
            frames.append(Frame(partial(decode, record), *tags))
    return frames


def _e2e_records(stream: BinaryIO) -> list[Any]:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    index = e2e.e2e_format.parse_stream(stream)
    records = [r for chunk in index.chunks for r in chunk.folders if r.start > r.pos]  # used slots
    # eyepy stops quietly at the first directory that it cannot read.
    ends = [record.start + _E2E_RECORD_HEADER + record.size for record in records]
    if not records or max(index.header.current + 1, *ends) > size:
        raise UnreadableError("it ends before its last record does. Copy or export it again.")
    return records


def _series(record: Any) -> tuple[int, int, int]:
    return record.patient_id, record.study_id, record.series_id


def _display(curve: Callable[[np.ndarray], np.ndarray], intensities: np.ndarray) -> np.ndarray:
    return curve(np.fmax(intensities, np.float32(0)))  # a copy, since eyepy works in place


def _known(text: str) -> str | None:
    return None if text.strip() in ("", "unknown") else text.strip()
