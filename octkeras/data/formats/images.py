"""PNG, BMP and TIFF.

Pillow's classes are called directly: the format is known from the file's first bytes, and
`Image.open` would put its own size limit, with a warning, ahead of ours.
"""

import io
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from octkeras.data.formats.arrays import open_array
from octkeras.data.formats.depth import full_scale, to_bytes
from octkeras.data.formats.frames import Frame, UnreadableError, check_size

_TAG = ExifTags.Base
_PNG_DEPTH = 24  # the place of the bit depth in a PNG file
_WHITE_IS_ZERO = 0
_SEPARATE_PLANES = 2
_THUMBNAIL = 1  # a bit of a TIFF page's NewSubfileType


def open_png(stream: BinaryIO) -> list[Frame]:
    content = stream.read()
    image = PngImageFile(io.BytesIO(content))
    check_size(image.height, image.width, image.n_frames)
    deep_colour = content[_PNG_DEPTH] == 16 and _is_colour(image)
    stored = partial(_deep_colour, image, content) if deep_colour else partial(_page, image)
    return [Frame(decode) for decode in _on_one_scale(stored, range(image.n_frames))]


def open_bmp(stream: BinaryIO) -> list[Frame]:
    image = BmpImageFile(stream)
    check_size(image.height, image.width)
    return [Frame(lambda: to_bytes(_page(image, 0)))]


def open_tiff(stream: BinaryIO) -> list[Frame]:
    image = TiffImageFile(stream)
    depths, inverted = {}, set()
    for page in count():  # no header gives the number of pages, so the limit is met on the way
        try:
            image.seek(page)
        except EOFError:
            break
        check_size(image.height, image.width, page + 1)
        if not image.tag_v2.get(_TAG.NewSubfileType, 0) & _THUMBNAIL:
            depths[page] = image.tag_v2.get(_TAG.BitsPerSample, (1,))[0]
        white_is_zero = image.tag_v2.get(_TAG.PhotometricInterpretation) == _WHITE_IS_ZERO
        if white_is_zero and image.mode.startswith("I"):  # Pillow inverts 8-bit pages itself
            inverted.add(page)

    image.seek(0)
    described = re.match(
        r"(?s)ImageJ=.*?\nimages=(\d+)", str(image.tag_v2.get(_TAG.ImageDescription))
    )
    if described and len(depths) == 1 < int(described[1]):
        return _imagej_stack(stream, image, int(described[1]))

    @cache
    def content() -> bytes:
        stream.seek(0)
        return stream.read()

    def stored(page: int) -> np.ndarray:
        image.seek(page)
        if depths[page] == 12:  # packed, so the file does state its range
            return to_bytes(_page(image, page), 2**12)
        if depths[page] != 16 or not _is_colour(image):
            return _page(image, page)
        if image.tag_v2.get(_TAG.PlanarConfiguration) == _SEPARATE_PLANES:
            raise UnreadableError("16-bit colour in separate planes is not read. Save it as grey.")
        return _deep_colour(image, content(), page)

    decoders = zip(depths, _on_one_scale(stored, list(depths)), strict=True)
    return [Frame(partial(_invert, it) if page in inverted else it) for page, it in decoders]


def _imagej_stack(stream: BinaryIO, image: TiffImageFile, frames: int) -> list[Frame]:
    """ImageJ may write one header, and then all of a stack's frames in a row."""
    check_size(image.height, image.width, frames)
    tags, first = image.tag_v2, np.asarray(image)
    if (
        tags.get(_TAG.Compression, 1) != 1
        or image.mode == "P"
        or not tags.get(_TAG.PhotometricInterpretation)
    ):
        raise UnreadableError(f"it announces {frames} frames and has one header. Save it again.")
    kind = first.dtype.newbyteorder("<" if tags.prefix == b"II" else ">")
    stream.seek(tags[_TAG.StripOffsets][0])
    stack = np.frombuffer(stream.read(frames * first.nbytes), kind).reshape(frames, *first.shape)
    return open_array(stack)


def _on_one_scale(
    stored: Callable[[int], np.ndarray], pages: Sequence[int]
) -> list[Callable[[], np.ndarray]]:
    """A decoder for each page. Those of more than 8 bits share one range."""

    @cache
    def scale() -> int:
        return full_scale(pixels for pixels in map(stored, pages) if pixels.dtype != np.uint8)

    def decode(page: int) -> np.ndarray:
        pixels = stored(page)
        return to_bytes(pixels, scale() if len(pages) > 1 and pixels.dtype != np.uint8 else None)

    return [partial(decode, page) for page in pages]


def _page(image: Image.Image, page: int) -> np.ndarray:
    image.seek(page)
    image.load()
    if image.getexif().get(_TAG.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if _is_colour(image) or image.mode in ("1", "P"):
        image = image.convert("RGBA")  # a palette with transparency warns on the way to RGB
    return np.asarray(image)


def _deep_colour(image: Image.Image, content: bytes, page: int) -> np.ndarray:
    """Decode 16-bit colour to 16-bit grey. Pillow would keep only the high bytes."""
    image.seek(page)
    image.load()  # raises on damage, which OpenCV would only print
    buffer = np.frombuffer(content, np.uint8)
    _, (pixels,) = cv2.imdecodemulti(buffer, cv2.IMREAD_ANYDEPTH, range=(page, page + 1))
    return pixels


def _is_colour(image: Image.Image) -> bool:
    return Image.getmodebands(image.mode) > 1


def _invert(decode: Callable[[], np.ndarray]) -> np.ndarray:
    return 255 - decode()
