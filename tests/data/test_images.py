import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image

from octkeras.data.scans import Upload, read_scans


def encoded(image, form, **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["PNG", "BMP", "TIFF"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_lossless_forms_give_the_same_pixels_under_a_wrong_name(tmp_path, bscan, read, form, mode):
    path = tmp_path / "scan.JPG"
    Image.fromarray(bscan).convert(mode).save(path, form)
    assert np.array_equal(read(path), [bscan])


def test_palette_is_looked_up(bscan, read):
    image = Image.fromarray(255 - bscan)
    image.putpalette([255 - index for index in range(256) for _ in "RGB"])
    assert np.array_equal(read(Upload("a", encoded(image, "PNG"))), [bscan])


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_gives_what_opencv_gives(bscan, read, mode, progressive):
    content = encoded(Image.fromarray(bscan).convert(mode), "JPEG", progressive=progressive)
    expected = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)
    difference = read(Upload("a", content))[0].astype(int) - expected
    assert np.abs(difference).max() <= (2 if mode == "CMYK" else 0)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("factor", [257, 256, 16383 / 255, 64, 4095 / 255, 16, 1023 / 255, 4, 1])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bit_files_give_the_8_bit_scan(tmp_path, bscan, read, suffix, factor, channels):
    path = tmp_path / f"scan{suffix}"
    grey = np.rint(bscan * float(factor)).astype(np.uint16)
    cv2.imwrite(str(path), np.dstack([grey, grey, grey, np.full_like(grey, 65535)][:channels]))
    assert np.array_equal(read(path), [bscan])


def test_a_dim_16_bit_scan_is_not_stretched(bscan, read):
    dim = bscan // 4
    assert np.array_equal(read(dim.astype(np.uint16) * 257), [dim])


def test_16_bit_white_margin_does_not_darken_a_12_bit_scan(bscan, read):
    deep = bscan.astype(np.uint16) * 16
    deep[:9], bscan[:9] = 65535, 255
    assert np.array_equal(read(Upload("a", encoded(Image.fromarray(deep), "PNG"))), [bscan])


def test_overshoot_and_alpha_do_not_darken_a_12_bit_scan(bscan, read):
    deep = bscan.astype(np.uint16) * 16
    deep[0, 0], bscan[0, 0] = 4300, 255
    assert np.array_equal(read(np.dstack([deep, np.full_like(deep, 60000)])), [bscan])


def test_range_that_cannot_be_told_is_refused(bscan, refusal):
    content = encoded(Image.fromarray(bscan.astype(np.uint16) * 8), "PNG")
    assert "a bright 11-bit scan or a dim 12-bit one" in refusal(Upload("a", content))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_blink_keeps_the_range_of_its_volume(tmp_path, volume, read, channels):
    volume[0] //= 8
    pages = [np.dstack([page.astype(np.uint16) * 16] * channels) for page in volume]
    cv2.imwritemulti(str(tmp_path / "a.tiff"), pages)
    assert np.array_equal(read(tmp_path / "a.tiff"), volume)


def test_16_bit_colour_in_separate_planes_is_refused(bscan, refusal):
    planes = np.stack([bscan.astype(np.uint16)] * 3)
    content = imagecodecs.tiff_encode(planes, photometric="rgb", planarconfig="separate")
    assert "separate planes" in refusal(Upload("a", bytes(content)))


def test_16_bit_tiff_with_white_as_zero_is_inverted(bscan, read):
    image = Image.fromarray((255 - bscan).astype(np.uint16) * 257)
    assert np.array_equal(read(Upload("a", encoded(image, "TIFF", tiffinfo={262: 0}))), [bscan])


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, -1)])
def test_exif_rotation_is_undone(tmp_path, bscan, read, form, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image = Image.fromarray(np.rot90(bscan, turns))
    image.save(tmp_path / "scan", form, exif=exif, **({"quality": 100} if form == "JPEG" else {}))
    assert np.abs(read(tmp_path / "scan")[0].astype(int) - bscan).max() <= 2


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_multi_page_tiff_gives_a_scan_a_page(volume, compression):
    first, *rest = map(Image.fromarray, volume)
    content = encoded(first, "TIFF", save_all=True, append_images=rest, compression=compression)
    scans = list(read_scans(Upload("a", content)))
    assert [(scan.frame, scan.frames) for scan in scans] == [(0, 3), (1, 3), (2, 3)]
    assert np.array_equal([scan.pixels for scan in scans], volume)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", ["JPEG", "PNG", "BMP", "TIFF"])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.95])
def test_truncated_file_is_an_error(bscan, refusal, form, share):
    content = encoded(Image.fromarray(bscan), form)
    assert "cut short" in refusal(Upload("a", content[: int(share * len(content))]))


def test_truncated_jpeg_that_still_has_its_end_marker_is_an_error(bscan, refusal):
    content = encoded(Image.fromarray(bscan), "JPEG")
    assert "cut short" in refusal(Upload("a", content[: len(content) // 2] + b"\xff\xd9"))


def test_too_many_pixels_are_refused_from_the_header(bscan, refusal):
    content = bytearray(encoded(Image.fromarray(bscan), "PNG"))
    content[16:24] = struct.pack(">II", 60_000, 50_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    assert "60,000 x 50,000 is over the limit" in refusal(Upload("a", bytes(content)))


def test_too_many_pages_are_refused(volume, refusal, monkeypatch):
    monkeypatch.setattr("octkeras.data.formats.frames.MAX_FRAMES", 2)
    first, *rest = map(Image.fromarray, volume)
    content = encoded(first, "TIFF", save_all=True, append_images=rest)
    assert "limit of 2 frames" in refusal(Upload("a", content))
