"""From a DICOM frame's stored values to the grey levels that a viewer shows."""

from collections.abc import Callable

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from octkeras.data.formats.depth import full_scale, to_bytes
from octkeras.data.formats.frames import UnreadableError

_MODALITY, _VOI = "PixelValueTransformationSequence", "FrameVOILUTSequence"


def display(
    pixels: np.ndarray, dataset: Dataset, index: int, limits: Callable[[], tuple[int, int]]
) -> np.ndarray:
    """Reduce a frame to uint8 `[H, W]`. `limits` gives `value_range`, if there is no window."""
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(2 ** min(dataset.BitsStored, 16)), dataset)
        return to_bytes(palette[np.newaxis])[0][pixels]
    is_display_ready = pixels.ndim == 3 or dataset.BitsStored <= 8
    grey = None if is_display_ready else _windowed(pixels, dataset, index)
    if grey is None:
        black, scale = limits()
        grey = to_bytes(pixels.astype(np.int64) - black if black else pixels, scale)
    # MONOCHROME1 files often carry the shape as well, and mean one inversion by the two.
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    return 255 - grey if inverted or dataset.get("PresentationLUTShape") == "INVERSE" else grey


def value_range(
    dataset: Dataset, stored: Callable[[int], np.ndarray], count: int
) -> tuple[int, int]:
    """The stored value of black and the number of levels, for all the frames of a file."""
    bits = dataset.BitsStored
    if dataset.PixelRepresentation == 1:
        lowest = min(stored(index).min().item() for index in range(count))
        if lowest <= -(2 ** (bits - 2)):
            return -(2 ** (bits - 1)), 2**bits
        if lowest < 0:
            raise UnreadableError(
                f"its values are signed, down to {lowest}, and no window says which is black. "
                "Export it with a window, or with 8 bits."
            )
        bits -= 1
    if dataset.BitsStored < 16:
        return 0, 2**bits
    scale = full_scale(map(stored, range(count)))  # 16 often tells the container, not the range
    return 0, min(scale, 2**bits)


def frame_tags(dataset: Dataset, index: int, name: str) -> Dataset:
    """Where a frame's tags are: in its own functional group, the shared one, or at the top."""
    own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[index : index + 1]
    for groups in (*own, *(dataset.get("SharedFunctionalGroupsSequence") or [])):
        if groups.get(name):
            return groups.get(name)[0]
    return dataset


def _windowed(pixels: np.ndarray, dataset: Dataset, index: int) -> np.ndarray | None:
    """Apply the frame's first window, or else its first VOI table. None if it has neither."""
    voi = frame_tags(dataset, index, _VOI)
    width = _number(voi, "WindowWidth", 0)
    if width <= 0 and not voi.get("VOILUTSequence"):
        return None
    values = _modality_values(pixels, dataset, index)
    if width <= 0:
        table = voi.VOILUTSequence[0]
        return to_bytes(_look_up(values, table, dataset), 2 ** table.LUTDescriptor[2])
    offset = (values - _number(voi, "WindowCenter", 0)) / width
    if voi.get("VOILUTFunction") == "SIGMOID":
        offset = np.tanh(2 * offset) / 2
    return to_bytes((offset + 0.5) * 256, 256)


def _modality_values(pixels: np.ndarray, dataset: Dataset, index: int) -> np.ndarray:
    tags = frame_tags(dataset, index, _MODALITY)
    if tags.get("ModalityLUTSequence"):
        return _look_up(pixels, tags.ModalityLUTSequence[0], dataset).astype(np.float32)
    slope, intercept = _number(tags, "RescaleSlope", 1), _number(tags, "RescaleIntercept", 0)
    return pixels.astype(np.float32) * slope + intercept


def _look_up(values: np.ndarray, table: Dataset, dataset: Dataset) -> np.ndarray:
    # pydicom's apply_voi keeps the index in the entries' type, so 8-bit entries wrap it at 256.
    size, first, _ = table.LUTDescriptor
    entries = table.LUTData
    if isinstance(entries, bytes):
        word = "<u2" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
        entries = np.frombuffer(entries, "u1" if len(entries) == size else word)
    return np.asarray(entries, np.uint16).take(values.astype(np.int64) - first, mode="clip")


def _number(dataset: Dataset, name: str, default: float) -> float:
    value = dataset.get(name)
    return default if value in (None, "") else float(np.ravel(value)[0])  # the first of several
