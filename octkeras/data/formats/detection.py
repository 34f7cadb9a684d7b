"""Telling a format by a file's first bytes. A name is no guide: many `.jpg` files are PNG."""

import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import PureWindowsPath
from typing import BinaryIO

from octkeras.data.formats.frames import Frame, UnreadableError
from octkeras.data.formats.zeiss import open_img

SIGNATURE_BYTES = 348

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
    rb"FOCTFDS": ("topcon", "open_fds"),
    rb"\x93NUMPY": ("arrays", "open_npy"),
    rb".{344}n\+1|.{4}n\+2\0|\x1f\x8b": ("nifti", "open_nifti"),
    rb"(Comment|ObjectType|NDims) *=": ("metaimage", "open_metaimage"),
    # With no preamble, DICOM starts at a first tag, in either byte order.
    rb"[\x02\x08]\0[\0-\x20]\0|\0\x08\0[\0-\x20][A-Z]{2}": ("dicom", "open_dicom"),
}
_SIGNATURES = {re.compile(pattern, re.DOTALL): reader for pattern, reader in _READERS.items()}


def is_scan_format(head: bytes) -> bool:
    return any(signature.match(head) for signature in _SIGNATURES)


def is_dicom(head: bytes) -> bool:
    return next((it[0] for sign, it in _SIGNATURES.items() if sign.match(head)), "") == "dicom"


def reader_for(head: bytes, name: str) -> Callable[[BinaryIO], list[Frame]]:
    # A raw cube's first bytes are noise, which may look like anything.
    if name.lower().endswith(".img") and head[128:132] != b"DICM":
        return partial(open_img, name=PureWindowsPath(name).name)
    for signature, (module, function) in _SIGNATURES.items():
        if signature.match(head):
            return getattr(import_module(f"{__package__}.{module}"), function)
    raise UnreadableError(
        "it is not a JPEG, PNG, BMP, TIFF, DICOM, NIfTI, MetaImage or NumPy file, nor Heidelberg's "
        ".vol or .e2e, Topcon's .fda or Zeiss's .img."
    )
