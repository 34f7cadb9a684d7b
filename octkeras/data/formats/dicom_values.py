"""The stored values of DICOM frames, each at a cost that does not grow with their number.

pydicom's own access by index searches compressed data from its start for every frame, and its
plug-in for lossless and 12-bit JPEG is under the GPL. So it cuts the frames out once, and the JPEG
family goes to imagecodecs, which is BSD.
"""

import io
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import simplejpeg
from pydicom import Dataset, encaps, uid
from pydicom.pixels import as_pixel_options, convert_color_space, get_decoder, pixel_array
from pydicom.pixels.utils import get_expected_length

from octkeras.data.formats.frames import UnreadableError
from octkeras.data.formats.jpeg import decode_jpeg

_END_OF_IMAGE = b"\xff\xd9"
_BACKWARDS = b"\x51\xff\x4f\xff"  # how a JPEG 2000 stream starts, from the other end
_START_OF_SCAN = b"\xff\xda"
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}


def frames_held(dataset: Dataset) -> int:
    """How many frames the pixel data has room for, or has begun, whatever the tags announce."""
    if not dataset.file_meta.TransferSyntaxUID.is_compressed:
        one = get_expected_length(dataset) // int(dataset.get("NumberOfFrames") or 1)
        return len(dataset.PixelData) // one if one > 1 else 1
    offsets = encaps.parse_basic_offsets(stream := io.BytesIO(dataset.PixelData))
    fragments = list(encaps.generate_fragments(stream))
    if dataset.file_meta.TransferSyntaxUID == uid.RLELossless:
        return len(fragments)
    starts = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")
    return max(len(offsets), sum(fragment.startswith(starts) for fragment in fragments))


def frame_reader(dataset: Dataset, count: int) -> Callable[[int], np.ndarray]:
    """A function from a frame's index to its values: grey `[H, W]` or RGB `[H, W, 3]`."""
    syntax, channels = dataset.file_meta.TransferSyntaxUID, dataset.SamplesPerPixel
    if syntax not in (*uid.UncompressedTransferSyntaxes, uid.RLELossless, *_CODECS):
        raise UnreadableError(
            f"its transfer syntax ({syntax.name}) is not read. "
            "Export it uncompressed or as JPEG 2000."
        )
    if channels not in (1, 3):
        raise UnreadableError(f"it has {channels} samples a pixel, where grey has 1 and colour 3.")
    shape = (dataset.Rows, dataset.Columns, channels)[: 2 if channels == 1 else 3]
    has_luminance = dataset.PhotometricInterpretation.startswith("YBR_FULL")

    @cache
    def frames() -> Any:
        if not syntax.is_compressed:
            options: dict[str, Any] = {"correct_unused_bits": False, "allow_excess_frames": False}
            view = pixel_array(dataset, raw=True, view_only=True, **options)
            return view.reshape(count, *shape)
        codestreams = list(encaps.generate_frames(dataset.PixelData, number_of_frames=count))
        if len(codestreams) != count:
            raise UnreadableError(f"it announces {count} frames and holds {len(codestreams)}.")
        return codestreams

    def read(index: int) -> np.ndarray:
        frame = frames()[index]
        pixels = _decompress(frame, dataset, shape) if syntax.is_compressed else frame
        if has_luminance and pixels.ndim == 3 and syntax != uid.JPEGBaseline8Bit:
            pixels = (
                convert_color_space(pixels, "YBR_FULL", "RGB")
                if np.ptp(pixels[..., 1:]) > 20 and pixels.itemsize == 1
                else pixels[..., 0]
            )
        return _stored_bits(pixels, dataset)

    return read


def _decompress(codestream: bytes, dataset: Dataset, shape: tuple[int, ...]) -> np.ndarray:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax == uid.RLELossless:
        options = as_pixel_options(dataset, number_of_frames=1)
        options.pop("extended_offsets", None)
        return get_decoder(syntax).as_array(encaps.encapsulate([codestream]), raw=True, **options)[
            0
        ]
    if codestream.startswith(_END_OF_IMAGE[::-1]) or codestream.rstrip(b"\0").endswith(_BACKWARDS):
        raise UnreadableError(
            "its pixels are in Zeiss's own scrambled encoding, which only Zeiss's software reads. "
            "Export it as a raw .img cube, or as standard DICOM."
        )
    if _END_OF_IMAGE not in codestream.rstrip(b"\0")[-16:]:  # items are padded after the marker
        raise UnreadableError("a compressed frame is cut short. Copy or export it again.")
    if syntax == uid.JPEGBaseline8Bit:
        _check_shape(simplejpeg.decode_jpeg_header(codestream)[:2], shape[:2])
        if _is_unmarked_rgb(codestream, dataset):
            return _codec(syntax)(codestream, colorspace="RGB", outcolorspace="RGB")
        return decode_jpeg(_with_whole_scan(codestream))
    # Bytes, since a codestream's depth and sign need not be those of the tags. A larger frame than
    # they announce does not fit, and is refused before it is decoded.
    room = bytearray(2 * math.prod(shape))
    pixels = _codec(syntax)(codestream, out=room)
    _check_shape(pixels.shape, shape)
    return pixels


def _codec(syntax: uid.UID) -> Callable[..., np.ndarray]:
    try:
        import imagecodecs
    except ModuleNotFoundError:  # the light install leaves it out, for its size
        raise UnreadableError(f"{syntax.name} needs a decoder: pip install imagecodecs") from None
    return getattr(imagecodecs, _CODECS[syntax])


def _with_whole_scan(codestream: bytes) -> bytes:
    """Some encoders leave the last coefficient's number 0. In a baseline JPEG it is always 63."""
    start = codestream.find(_START_OF_SCAN)
    at = start + int.from_bytes(codestream[start + 2 : start + 4]) - 1
    unset = codestream[at : at + 3] == bytes(3) and b"\xff\xc2" not in codestream[:start]
    return codestream[: at + 1] + b"\x3f" + codestream[at + 2 :] if unset else codestream


def _check_shape(found: tuple[int, ...], announced: tuple[int, ...]) -> None:
    if found != announced:
        raise UnreadableError("a compressed frame is not of the size that its tags announce.")


def _is_unmarked_rgb(codestream: bytes, dataset: Dataset) -> bool:
    """Whether only the tags say that a JPEG is RGB. libjpeg would take it for YCbCr."""
    if dataset.PhotometricInterpretation != "RGB":
        return False
    header = codestream.partition(_START_OF_SCAN)[0]
    return b"JFIF\0" not in header and b"Adobe" not in header


def _stored_bits(pixels: np.ndarray, dataset: Dataset) -> np.ndarray:
    """A copy without the bits above BitsStored, and with the sign that the tags give."""
    kind = "i" if dataset.PixelRepresentation == 1 else "u"
    pixels = pixels.astype(f"{kind}{pixels.itemsize}")
    if (unused := 8 * pixels.itemsize - dataset.BitsStored) > 0:
        pixels <<= unused
        pixels >>= unused
    return pixels
