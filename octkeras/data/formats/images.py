"""JPEG, PNG, BMP and TIFF.

Pillow's classes are called directly: the format is known from the file's first bytes, and
`Image.open` would put its own size limit, with a warning, ahead of ours.
"""

import io
from functools import partial
from itertools import count
from typing import BinaryIO

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from octkeras.data.formats.arrays import to_grey
from octkeras.data.formats.frames import Frame, check_size

_TAG = ExifTags.Base
_WHITE_IS_ZERO = 0
_THUMBNAIL = 1  # a bit of a TIFF page's NewSubfileType


def open_jpeg(stream: BinaryIO) -> list[Frame]:
    content = stream.read()
    check_size(*simplejpeg.decode_jpeg_header(content)[:2])
    return [Frame(partial(_jpeg, content))]


def open_png(stream: BinaryIO) -> list[Frame]:
    image = PngImageFile(stream)
    check_size(image.height, image.width, image.n_frames)
    return [Frame(partial(_page, image, page)) for page in range(image.n_frames)]


def open_bmp(stream: BinaryIO) -> list[Frame]:
    image = BmpImageFile(stream)
    check_size(image.height, image.width)
    return [Frame(partial(_page, image, 0))]


def open_tiff(stream: BinaryIO) -> list[Frame]:
    image = TiffImageFile(stream)
    frames = []
    for page in count():  # no header gives the number of pages, so the limit is met on the way
        try:
            image.seek(page)
        except EOFError:
            break
        check_size(image.height, image.width, page + 1)
        if not image.tag_v2.get(_TAG.NewSubfileType, 0) & _THUMBNAIL:
            frames.append(Frame(partial(_tiff_page, image, page)))
    return frames


def _jpeg(content: bytes) -> np.ndarray:
    # libjpeg pads a JPEG that ends early with grey, and only warns. Pillow and OpenCV go on past
    # the warning; simplejpeg raises it.
    pixels = simplejpeg.decode_jpeg(content, "GRAY", strict=True)[..., 0]
    if b"Exif\0\0" not in content:  # Pillow's parser would add a tenth to the time
        return pixels
    image = Image.fromarray(pixels)
    exif = JpegImageFile(io.BytesIO(content)).getexif()
    image.getexif()[_TAG.Orientation] = exif.get(_TAG.Orientation, 1)
    return np.asarray(ImageOps.exif_transpose(image))


def _page(image: Image.Image, page: int) -> np.ndarray:
    image.seek(page)
    image.load()
    if image.getexif().get(_TAG.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if Image.getmodebands(image.mode) > 1 or image.mode in ("1", "P"):
        image = image.convert("RGBA")
    return to_grey(np.asarray(image))


def _tiff_page(image: TiffImageFile, page: int) -> np.ndarray:
    pixels = _page(image, page)
    inverted = image.tag_v2.get(_TAG.PhotometricInterpretation) == _WHITE_IS_ZERO
    return 255 - pixels if inverted and image.mode.startswith("I") else pixels  # Pillow did 8-bit
