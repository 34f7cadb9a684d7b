import cv2
import keras
import numpy as np

from octkeras.models.framing import CropToWindow, RetinaWindow, framed, over_whole_scan


def band(depth, tilt):
    rows, columns = np.mgrid[:128, :128] / 128
    image = 20 + 150 * (np.abs(rows - depth - tilt * (columns - 0.5)) < 0.08)
    return image.astype("float32")[None, ..., None]


def test_a_retina_looks_alike_at_any_depth_tilt_and_gain():
    scan = keras.Input((128, 128, 1))
    frame = keras.Model(scan, framed(scan, crop_to_retina=True, standardize=True))
    level, other = frame(band(0.5, 0)), frame(30 + 0.6 * band(0.35, 0.25))
    assert np.corrcoef(np.ravel(level), np.ravel(other))[0, 1] > 0.9


def test_a_map_of_the_crop_goes_back_to_where_it_was_cut_from():
    scan, spot = band(0.3, 0.3), np.zeros((1, 128, 128, 1), "float32")
    spot[0, 46:52, 93:99] = 1
    window = RetinaWindow()(scan)
    back = over_whole_scan(np.asarray(CropToWindow(64)(spot, window))[..., 0], window)
    moments = cv2.moments(cv2.resize(np.asarray(back)[0], (128, 128)))
    np.testing.assert_allclose(
        [moments["m01"], moments["m10"]], np.multiply([48.5, 95.5], moments["m00"]), rtol=0.03
    )
