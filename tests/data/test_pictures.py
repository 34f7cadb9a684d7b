import cv2
import numpy as np
import pytest

from octkeras.data.phantoms import draw_phantom
from octkeras.data.scans import read_scans

RNG = np.random.default_rng(0)
SCAN = cv2.resize(draw_phantom("DRUSEN", RNG), (512, 496))
FUNDUS = cv2.resize(
    RNG.integers(70, 150, (6, 6), np.uint8), (496, 496), interpolation=cv2.INTER_CUBIC
)


def read(picture):
    return next(read_scans(picture))


def test_a_plain_scan_is_left_alone_even_with_wide_white_margins():
    for scan in (
        SCAN,
        np.pad(SCAN, ((600, 0), (0, 0)), constant_values=255),
        np.pad(SCAN, ((0, 0), (400, 0)), constant_values=255),
    ):
        assert (np.array_equal(read(scan).pixels, scan), read(scan).note) == (True, "")


def test_black_on_white_is_inverted():
    assert np.array_equal(read(255 - SCAN).pixels, SCAN)
    assert read(255 - SCAN).note == "inverted to white on black"


@pytest.mark.parametrize("strip", [0, 100])
@pytest.mark.parametrize("panels", [(FUNDUS, SCAN), (SCAN, FUNDUS), (FUNDUS, 255 - SCAN)])
def test_the_b_scan_is_cut_from_beside_the_fundus_image(panels, strip):
    assert np.array_equal(read(np.pad(np.hstack(panels), ((0, strip), (0, 0)))).pixels, SCAN)


def test_lines_and_false_colour_mark_a_scan_and_a_small_arrow_does_not():
    rgb = cv2.cvtColor(SCAN, cv2.COLOR_GRAY2RGB)
    assert read(cv2.line(rgb.copy(), (0, 250), (511, 270), (255, 0, 0))).marked
    assert read(cv2.applyColorMap(SCAN, cv2.COLORMAP_JET)).marked
    arrow = read(cv2.arrowedLine(rgb.copy(), (5, 9), (40, 9), (0, 255, 0)))
    assert (arrow.marked, arrow.note) == (False, "coloured marks painted out")
