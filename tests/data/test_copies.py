import cv2
import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from octkeras.data.copies import copy_groups, fingerprint, pixel_hash
from octkeras.data.groups import components
from octkeras.data.phantoms import CLASSES, draw_phantom


def groups(scans):
    return copy_groups([*map(pixel_hash, scans)], [*map(fingerprint, scans)]).tolist()


def resaved(scan, quality):
    return cv2.imdecode(cv2.imencode(".jpg", scan, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)


@pytest.mark.parametrize(
    "change",
    [
        lambda scan: scan.copy(),
        lambda scan: resaved(scan, 75),
        lambda scan: cv2.resize(scan, (96, 64), interpolation=cv2.INTER_AREA),
        lambda scan: resaved(cv2.resize(scan, (224, 224)), 85),
        lambda scan: cv2.resize(scan, (751, 501), interpolation=cv2.INTER_CUBIC),
    ],
)
def test_each_copy_is_grouped_with_its_original_alone(change):
    rng = np.random.default_rng(0)
    scans = [draw_phantom(label, rng) for label in CLASSES * 10]
    assert groups(scans + [change(scan) for scan in scans]) == [*range(40)] * 2


def test_neighbours_with_one_anatomy_and_their_own_speckle_are_not_copies(bscan):
    rng = np.random.default_rng(0)
    anatomy = cv2.resize(cv2.GaussianBlur(bscan, (0, 0), 1.5), (512, 496)) + 15.0
    speckles = rng.gamma(16, 1 / 16, (20, *anatomy.shape))
    assert groups(list((anatomy * speckles).clip(0, 255).astype(np.uint8))) == list(range(20))


def test_blank_scans_are_copies_only_if_identical():
    assert groups([np.full((99, 99), level, np.uint8) for level in (0, 9, 0)]) == [0, 1, 0]


@pytest.mark.parametrize("edges", [0, 150, 400])
def test_components_equal_scipys(edges):
    pairs = np.random.default_rng(edges).integers(300, size=(edges, 2))
    graph = coo_array((np.ones(edges), pairs.T), shape=(300, 300))
    assert np.array_equal(components(300, pairs), connected_components(graph, directed=False)[1])
