"""Cirrus's raw `.img` cubes, which have no header: the size and the file's name tell all."""

import io
import re
from functools import partial
from typing import BinaryIO

import numpy as np

from octkeras.data.formats.frames import Frame, Tags, UnreadableError, check_size, eye_from

DEPTH = 1024
_PATTERNS = ((512, 128), (200, 200), (1024, 5), (1024, 2))  # A-scans a frame, and frames
# As in "P1_Macular Cube 512x128_3-31-2026_9-5-0_OD_sn7_cube_z.img".
_NAME = re.compile(r"(.+)_[^_]+_(\d\d?)-(\d\d?)-(\d{4})_[\d-]+_(O[DS])_")


def open_img(stream: BinaryIO, name: str) -> list[Frame]:
    size = stream.seek(0, io.SEEK_END)
    named = [(int(a), int(b)) for a, b in re.findall(r"(\d{1,5})x(\d{1,5})", name)]
    fitting = [
        pattern for pattern in (*named, *_PATTERNS) if pattern[0] * pattern[1] * DEPTH == size
    ]
    if not fitting:
        raise UnreadableError(
            f"its {size:,} bytes fit no Cirrus scan pattern. Copy it again, under its own name."
        )
    width, count = fitting[0]
    check_size(DEPTH, width, count)
    tags = Tags(device="Cirrus")
    if found := _NAME.match(name):
        patient, month, day, year, eye = found.groups()
        tags = Tags(patient, eye_from(eye), f"{year}-{month:0>2}-{day:0>2}").over(tags)

    def decode(index: int) -> np.ndarray:
        stream.seek(index * DEPTH * width)
        stored = np.frombuffer(stream.read(DEPTH * width), np.uint8)
        return stored[::-1].reshape(DEPTH, width).copy()  # it is stored turned by half a circle

    return [Frame(partial(decode, index), tags) for index in range(count)]
