"""JPEG, the commonest form, read without Pillow so that one prediction starts quickly."""

import re
from functools import partial
from typing import BinaryIO

import cv2
import numpy as np
import simplejpeg

from octkeras.data.formats.depth import coloured
from octkeras.data.formats.frames import Frame, check_size

# EXIF's Orientation entry with a value other than "upright", in either byte order.
_TURNED = re.compile(rb"\x01\x12\0\x03\0\0\0\x01\0[\x02-\x08]|\x12\x01\x03\0\x01\0\0\0[\x02-\x08]")


def open_jpeg(stream: BinaryIO) -> list[Frame]:
    content = stream.read()
    check_size(*simplejpeg.decode_jpeg_header(content)[:2])
    return [Frame(partial(_upright, content))]


def decode_jpeg(content: bytes) -> np.ndarray:
    """Grey, or RGB if it has colours."""
    # libjpeg pads a JPEG that ends early with grey, and only warns. Pillow and OpenCV go on past
    # the warning; simplejpeg raises it.
    if simplejpeg.decode_jpeg_header(content)[2] != "Gray":
        rgb = simplejpeg.decode_jpeg(content, "RGB", strict=True, fastupsample=True)
        if coloured(rgb).any():
            return rgb
        if np.array_equal(rgb[..., 0], grey := rgb[..., 1]) and np.array_equal(rgb[..., 2], grey):
            return np.ascontiguousarray(grey)
    return simplejpeg.decode_jpeg(content, "GRAY", strict=True)[..., 0]


def _upright(content: bytes) -> np.ndarray:
    pixels = decode_jpeg(content)
    if not _TURNED.search(_exif(content)):
        return pixels
    kind = cv2.IMREAD_GRAYSCALE if pixels.ndim == 2 else cv2.IMREAD_COLOR_RGB
    return np.asarray(
        cv2.imdecode(np.frombuffer(content, np.uint8), kind)
    )  # simplejpeg cannot turn


def _exif(content: bytes) -> bytes:
    start = content.find(b"Exif\0\0")
    if start < 0:
        return b""
    return content[start : start + int.from_bytes(content[start - 2 : start])]
