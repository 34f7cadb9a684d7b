import io

import cv2
import numpy as np
import pytest
from PIL import Image

from octkeras.attribution.overlays import overlay, png_bytes


def test_heat_is_painted_in_place_at_the_scans_own_size():
    pixels, heatmap = np.full((60, 150), 80, np.uint8), np.zeros((3, 3))
    heatmap[0, 2] = 1
    image = overlay(pixels, heatmap)
    assert (image.shape, image.dtype) == ((60, 150, 3), np.uint8)
    assert (image[30:] == 80).all()
    assert (image[:, :75] == 80).all()
    red, green, blue = image[0, -1]
    assert min(red, green) > 150 > blue  # yellow, so the channels are RGB


def test_more_heat_is_lighter_so_hue_is_not_needed():
    image = overlay(np.zeros((1, 16), np.uint8), np.linspace(0, 1, 16)[None])
    assert (np.diff(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[0].astype(int)) > 0).all()


@pytest.mark.parametrize("fast", [False, True])
def test_png_reads_back_in_another_library(fast):
    image = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
    assert np.array_equal(Image.open(io.BytesIO(png_bytes(image, fast=fast))), image)
