"""MetaImage: `.mha`, or `.mhd` beside its `.raw`.

SimpleITK is not used, as it reads only from a path, and follows a header to any other path.
"""

import math
import zlib
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

import numpy as np

from octkeras.data.formats.arrays import open_array
from octkeras.data.formats.frames import MAX_FILE_BYTES, Frame, UnreadableError, check_size

_KINDS = {"UCHAR": "u1", "CHAR": "i1", "USHORT": "u2", "SHORT": "i2", "UINT": "u4", "INT": "i4"}
_KINDS |= {"FLOAT": "f4", "DOUBLE": "f8"}
_MAX_LINES = 1000


def open_metaimage(stream: BinaryIO) -> list[Frame]:
    header: dict[str, str] = {}
    for _ in range(_MAX_LINES):
        name, _, value = stream.readline(2**16).decode("latin-1").partition("=")
        header[name.strip()] = value.strip()
        if "ElementDataFile" in header:
            break
    width, height, frames = [*map(int, header["DimSize"].split()), 1][:3]
    if math.prod(map(int, header["DimSize"].split())) != width * height * frames:
        raise UnreadableError(f"its size is {header['DimSize']}. Give one volume a file.")
    check_size(height, width, frames)
    shape = (frames, height, width, int(header.get("ElementNumberOfChannels", 1)))
    is_true = {name for name, value in header.items() if value.lower() == "true"}
    order = ">" if is_true & {"BinaryDataByteOrderMSB", "ElementByteOrderMSB"} else "<"
    kind = np.dtype(order + _KINDS[header["ElementType"].removeprefix("MET_")])
    size = min(math.prod(shape) * kind.itemsize, MAX_FILE_BYTES)
    content = _data(stream, header["ElementDataFile"])[max(int(header.get("HeaderSize", 0)), 0) :]
    if "CompressedData" in is_true:
        content = zlib.decompressobj().decompress(content, size + 1)
    elif header.get("HeaderSize") == "-1":
        content = content[-size:]
    if len(content) != size:
        raise UnreadableError("its pixels are not of the size that its header announces.")
    return open_array(np.frombuffer(content, kind).reshape(shape))


def _data(stream: BinaryIO, name: str) -> bytes:
    if name.upper() == "LOCAL":
        return stream.read()
    if not hasattr(stream, "name"):
        raise UnreadableError("its pixels are in another file. Send the volume as one .mha file.")
    path = Path(stream.name).with_name(PureWindowsPath(name).name)
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise UnreadableError(f"its pixels, {path.name}, are not beside it, or are over the limit.")
    return path.read_bytes()
