"""Telling a format by a file's first bytes. Names are never trusted: many `.jpg` files are PNG."""

import re
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import BinaryIO

from octkeras.data.formats.frames import Frame, UnreadableError

SIGNATURE_BYTES = 132

# Readers are named, not imported, so that a library loads only when one of its files is met.
_READERS = {
    rb".{128}DICM": ("dicom", "open_dicom"),  # first, because its preamble may be a TIFF header
    rb"\xff\xd8\xff": ("jpeg", "open_jpeg"),
    rb"\x89PNG": ("images", "open_png"),
    rb"BM.{12}[\x0c-\x7c]\0\0\0": ("images", "open_bmp"),
    rb"II[*+]\0|MM\0[*+]": ("images", "open_tiff"),
    rb"HSF-OCT|ep-v\d": ("heidelberg", "open_vol"),
    rb"CMDb|E2EMultipleVolumeFile": ("heidelberg", "open_e2e"),
    rb"FOCTF[AD]A": ("topcon", "open_fda"),
    # With no preamble, DICOM starts at a first tag, in either byte order.
    rb"[\x02\x08]\0[\0-\x20]\0|\0\x08\0[\0-\x20][A-Z]{2}": ("dicom", "open_dicom"),
}
_SIGNATURES = {re.compile(pattern, re.DOTALL): reader for pattern, reader in _READERS.items()}


def is_scan_format(head: bytes) -> bool:
    return any(signature.match(head) for signature in _SIGNATURES)


def reader_for(head: bytes) -> Callable[[BinaryIO], list[Frame]]:
    for signature, (module, function) in _SIGNATURES.items():
        if signature.match(head):
            if module == "heidelberg" and find_spec("eyepy") is None:
                raise UnreadableError(
                    "Heidelberg files need the vendor extra. "
                    'In your clone of octkeras, run: pip install ".[vendor]"'
                )
            return getattr(import_module(f"{__package__}.{module}"), function)
    raise UnreadableError(
        "it is not a JPEG, PNG, BMP, TIFF, DICOM, Heidelberg .vol or .e2e, or Topcon .fda file."
    )
