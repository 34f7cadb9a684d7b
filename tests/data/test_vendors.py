"""Vendor files are packed here byte by byte, so that no parser is checked against itself."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from octkeras.data.scans import Upload, read_scans


def intensities(pixels):
    """The inverse of HEYEX's display curve."""
    return np.exp(pixels / 255 * 8.285 - 8.3) - 2.44e-4


def pack_vol(volume):
    frames, height, width = volume.shape
    header = bytearray(2048)
    struct.pack_into("<12s3I", header, 0, b"HSF-OCT-103", width, frames, height)
    struct.pack_into("<2I", header, 48, 4, 4)  # the fundus picture's size
    struct.pack_into("<4s8x2I", header, 84, b"OS", 5, 256)  # a radial pattern
    struct.pack_into("21s", header, 140, b"007")
    data = intensities(volume).astype("<f4")
    data[volume == 0] = np.finfo(np.float32).max  # how the device marks an empty pixel
    bscan_header = struct.pack("<12sI", b"HSF-BS-103", 256).ljust(256, b"\0")
    return bytes(header) + bytes(16) + b"".join(bscan_header + frame.tobytes() for frame in data)


def pack_e2e(volume):
    def image(kind, pixels):
        return (
            struct.pack("<5I", pixels.nbytes, kind, pixels.size, *pixels.shape) + pixels.tobytes()
        )

    def float16u(values):  # no sign, 6 bits of exponent, 10 of mantissa in reverse order
        fraction, exponent = np.frexp(values)
        mantissa = ((2 * fraction - 1) * 1024).astype(int)
        mantissa = sum((mantissa >> bit & 1) << 9 - bit for bit in range(10))
        return ((exponent + 62) << 10 | mantissa).astype("<u2")

    records = [  # (patient, study, series, slice), type, content
        ((1, -1, -1, -1), 9, bytes(101) + b"F" + b"007".ljust(25, b"\0")),
        ((1, 2, 3, -1), 11, bytes(14) + b"L"),
        ((1, 2, 3, -1), 2**30, image(0x02010201, np.zeros((4, 4), np.uint8))),
        *(
            ((1, 2, 3, 2 * i), 2**30, image(0x02200201, float16u(intensities(volume[i]))))
            for i in reversed(range(len(volume)))
        ),
    ]
    directory, body = b"", b""
    for ids, kind, content in records:
        entry, start = 140 + len(directory), 140 + 44 * len(records) + len(body)
        tail = struct.pack("<2I4i2H2I", len(content), 0, *ids, 1, 0, kind, 0)
        directory += struct.pack("<2I", entry, start) + tail
        body += struct.pack("<12s3I", b"MDbData", 0, entry, start) + tail + content
    headers = struct.pack("<12sI20x", b"CMDb", 100) + b"".join(
        struct.pack("<12sI20x4I", name, 100, len(records), 88, 0, 0)
        for name in (b"MDbMDir", b"MDbDir")
    )
    return headers + directory + body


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
        + chunk(b"@PATIENT_INFO_02", b"007".ljust(615, b"\0"))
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
    assert {(scan.patient, scan.eye, scan.frames) for scan in scans} == {("007", "L", 3)}


@pytest.mark.parametrize("pack", PACKERS)
def test_truncated_vendor_volume_is_an_error(volume, refusal, pack):
    assert "export it again" in refusal(Upload("export", pack(volume)[:-500]))


def test_vol_past_the_limit_is_refused_from_its_header(refusal):
    header = struct.pack("<12s3I", b"HSF-OCT-103", 512, 1_000_000, 496)
    assert "limit of 2,048 frames" in refusal(Upload("a.vol", header))


def test_missing_extra_is_answered_with_its_install_command(volume, refusal, monkeypatch):
    monkeypatch.setattr("octkeras.data.formats.detection.find_spec", lambda name: None)
    assert 'clone of octkeras, run: pip install ".[vendor]"' in refusal(
        Upload("a.vol", pack_vol(volume))
    )
