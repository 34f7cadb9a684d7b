"""A checksum inside an ONNX file, since one with damaged weights would load and answer."""

import zlib
from typing import TYPE_CHECKING

from octkeras.contract import OctkerasError

if TYPE_CHECKING:
    import onnx

CHECKSUM_KEY = "octkeras_crc32"


def with_checksum(model: onnx.ModelProto) -> bytes:
    """The file, whose metadata holds the length and CRC-32 of all that comes before it."""
    metadata = type(model)(metadata_props=model.metadata_props)
    del model.metadata_props[:]
    content = model.SerializeToString()
    metadata.metadata_props.add(key=CHECKSUM_KEY, value=f"{len(content)}:{zlib.crc32(content):08x}")
    return content + metadata.SerializeToString()  # joined messages are one message


def verify(content: bytes, checksum: str | None, source: object) -> None:
    """The first release wrote no checksum."""
    length, _, expected = (checksum or "0:00000000").partition(":")
    if (
        not length.isdecimal()
        or f"{zlib.crc32(memoryview(content)[: int(length)]):08x}" != expected
    ):
        raise OctkerasError(
            f"{source} is damaged, or was changed after its export: its checksum does not match. "
            "Restore it, or export it again."
        )
