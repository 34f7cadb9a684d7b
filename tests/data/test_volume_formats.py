"""Volumes as SimpleITK, NumPy and ImageJ write them."""

import io

import numpy as np
import pytest
import SimpleITK
from PIL import Image

from octkeras.data.phantoms import draw_phantom
from octkeras.data.scans import ScanError, Upload, read_scans

VOLUME = np.stack([draw_phantom("CNV", np.random.default_rng(0))] * 3) // np.uint8(
    [[[1]], [[2]], [[3]]]
)


def frames(source):
    return np.stack([scan.pixels for scan in read_scans(source)])


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mha", "a.mhd"])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_what_simpleitk_writes(name, scale, tmp_path):
    packed = scale > 1
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VOLUME * scale), tmp_path / name, bool(packed))
    assert np.array_equal(frames(tmp_path / name), VOLUME)


@pytest.mark.parametrize("axes", [(2, 1, 0), (0, 2, 1), (1, 0, 2)])
def test_a_nifti_volumes_axes_may_be_in_any_order(axes, tmp_path):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VOLUME.transpose(axes)), tmp_path / "a.nii")
    assert np.array_equal(frames(tmp_path / "a.nii"), VOLUME)


def test_npy_is_read_and_pickles_are_not(tmp_path):
    np.save(tmp_path / "a.npy", VOLUME)
    assert np.array_equal(frames(tmp_path / "a.npy"), VOLUME)
    np.save(tmp_path / "b.npy", np.array([{}]))
    with pytest.raises(ScanError, match="pickled"):
        frames(tmp_path / "b.npy")


def test_an_imagej_stack_with_one_header():
    Image.fromarray(VOLUME[0]).save(
        file := io.BytesIO(), "TIFF", description="ImageJ=1.5\nimages=3\n"
    )
    assert np.array_equal(frames(Upload("a", file.getvalue() + VOLUME[1:].tobytes())), VOLUME)
    with pytest.raises(ScanError, match="cut short"):
        frames(Upload("a", file.getvalue()))


def test_15_bits_read_at_full_brightness():
    assert np.array_equal(frames(VOLUME.astype(np.uint16) << 7), VOLUME)
