"""Vendor files are packed here byte by byte, so that no parser is checked against itself."""

import io
import struct
from itertools import batched

import numpy as np
import pytest
from PIL import Image

from octkeras.data.formats.frames import Tags
from octkeras.data.scans import ScanError, Upload, read_scans


def intensities(pixels):
    return (pixels / 255) ** 4


def pack_vol(volume):
    frames, height, width = volume.shape
    header = bytearray(2048)
    struct.pack_into("<12s3I", header, 0, b"HSF-OCT-103", width, frames, height)
    struct.pack_into("<2I", header, 48, 4, 4)  # the fundus picture's size
    struct.pack_into("<4s8x2I", header, 84, b"OS", 5, 256)  # a radial pattern
    struct.pack_into("<21s39xd", header, 140, "Zoé".encode("latin-1"), 45105.48)
    data = intensities(volume).astype("<f4")
    data[volume == 0] = np.finfo(np.float32).max  # how the device marks an empty pixel
    bscan_header = struct.pack("<12sI", b"HSF-BS-103", 256).ljust(256, b"\0")
    return bytes(header) + bytes(16) + b"".join(bscan_header + frame.tobytes() for frame in data)


def e2e_image(kind, pixels):
    return struct.pack("<5I", pixels.nbytes, kind, pixels.size, *pixels.shape) + pixels.tobytes()


def e2e_series(volume, series=3, eye=b"L"):
    """Records of (patient, study, series, slice), type and content."""
    fraction, exponent = np.frexp(intensities(volume) + 1e-15)
    # As RETIMAT reads it: no sign, 6 bits of exponent, and 10 of mantissa.
    codes = ((exponent + 62) << 10 | ((2 * fraction - 1) * 1024).astype(int)).astype("<u2")
    return [
        ((1, 2, series, -1), 11, bytes(14) + eye),
        ((1, 2, series, -1), 2**30, e2e_image(0x02010201, np.zeros((4, 4), np.uint8))),
        *[((1, 2, series, 2 * i), 2**30, e2e_image(0x02200201, x)) for i, x in enumerate(codes)][
            ::-1
        ],
    ]


def pack_e2e(volume, more=()):
    """Each directory has two records and a free slot, and names the one before it."""
    patient = ((1, -1, -1, -1), 9, bytes(101) + b"\xff" + "Zoé".encode("latin-1").ljust(25, b"\0"))
    empty = ((1, 2, 3, 98), 2**30, e2e_image(0x02200201, np.zeros((0, 0), "<u2")))
    content, last = b"", 0
    for records in batched([patient, *e2e_series(volume), empty, *more], 2, strict=False):
        place, slots, body = 88 + len(content), b"", b""
        for ids, kind, data in records:
            entry, start = place + 52 + len(slots), place + 52 + 44 * 3 + len(body)
            tail = struct.pack("<2I4i2H2I", len(data), 0, *ids, 1, 0, kind, 0)
            slots += struct.pack("<2I", entry, start) + tail
            body += struct.pack("<12s3I", b"MDbData", 0, entry, start) + tail + data
        header = struct.pack("<12sI20x4I", b"MDbDir", 100, 3, place, last, 0)
        content, last = content + header + slots.ljust(44 * 3, b"\0") + body, place
    main = struct.pack("<12sI20x4I", b"MDbMDir", 100, 3, last, 0, 0)
    return struct.pack("<12sI20x", b"CMDb", 100) + main + content


def pack_fda(volume):
    def chunk(name, content):
        return bytes([len(name)]) + name + struct.pack("<I", len(content)) + content

    frames, height, width = volume.shape
    images = struct.pack("<B6I", 2, 0, 0, width, height, frames, 0xA02)
    for frame in volume:
        Image.fromarray(frame).save(buffer := io.BytesIO(), "JPEG2000")
        images += struct.pack("<I", buffer.tell()) + buffer.getvalue()
    return (
        struct.pack("<7s2I", b"FOCTFDA", 2, 1000)
        + chunk(b"@PATIENT_INFO_02", "Zoé".encode("latin-1").ljust(615, b"\0"))
        + chunk(b"@CAPTURE_INFO_02", b"\1".ljust(118, b"\0"))
        + chunk(b"@IMG_JPEG", images)
        + b"\0"
    )


def pack_e2e_bundle(volume):
    return b"E2EMultipleVolumeFile".ljust(64, b"\0") + pack_e2e(volume)


PACKERS = [pack_vol, pack_e2e, pack_e2e_bundle, pack_fda]


@pytest.mark.parametrize("pack", PACKERS)
def test_vendor_volume_gives_the_displayed_scans_in_order(volume, pack):
    scans = list(read_scans(Upload("export", pack(volume))))
    assert np.array_equal([scan.pixels for scan in scans], volume)
    assert {(scan.tags.patient, scan.tags.eye, scan.frames) for scan in scans} == {("Zoé", "L", 3)}


@pytest.mark.parametrize("pack", PACKERS)
def test_truncated_vendor_volume_is_an_error(volume, refusal, pack):
    assert "export it again" in refusal(Upload("export", pack(volume)[:-500]))


def test_vol_past_the_limit_is_refused_from_its_header(refusal):
    header = struct.pack("<12s3I", b"HSF-OCT-103", 512, 1_000_000, 496)
    assert "limit of 2,048 frames" in refusal(Upload("a.vol", header))


def test_each_series_of_an_e2e_file_is_apart(volume):
    scans = list(read_scans(Upload("x", pack_e2e(volume, e2e_series(volume[:2], 4, b"R")))))
    assert [(it.tags.eye, it.tags.series) for it in scans] == [("L", "1-2-3")] * 3 + [
        ("R", "1-2-4")
    ] * 2


def test_a_vol_file_gives_its_day(volume):
    assert next(read_scans(Upload("x", pack_vol(volume)))).tags.visit == "2023-06-28"


def test_a_cirrus_cube_is_turned_upright_and_named_by_its_file():
    cube = np.zeros((5, 1024, 1024), np.uint8)
    cube[2, -1, -3] = 99
    name = "P_7_HD 5 Line Raster_3-31-2026_9-5-0_OS_sn7_lineEnhanced.img"
    scans = list(read_scans(Upload(name, cube.tobytes())))
    assert scans[2].pixels[0, 2] == 99
    assert scans[0].tags == Tags("P_7", "L", "2026-03-31", device="Cirrus")
    with pytest.raises(ScanError, match="fit no Cirrus scan pattern"):
        next(read_scans(Upload(name, cube.tobytes()[:-1])))
