import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.distance import pdist

from octkeras.attribution.faithfulness import (
    faithfulness,
    impute,
    intra_class_similarity,
    localisation_score,
)
from octkeras.contract import OctkerasError


def spot_detector(scans):
    """A model that reads one 4 x 4 patch and nothing else."""
    brightness = scans[:, 4:8, 20:24].mean(axis=(1, 2, 3)) / 255
    return np.c_[1 - brightness, brightness]


@pytest.fixture(scope="module")
def spots():
    scans = np.zeros((20, 28, 28, 1), np.uint8)
    scans[:, 4:8, 20:24] = 204
    rows, columns = np.mgrid[:7, :7]
    honest = np.tile(np.exp(-np.hypot(rows - 1, columns - 5)), (20, 1, 1))
    return (
        scans,
        np.ones(20, int),
        {"honest": honest, "astray": honest.max() - honest, "blank": 0 * honest},
    )


@pytest.mark.parametrize("shape", [(7, 7), (14, 14), (8, 5), (1, 1)])
def test_localisation_equals_counting_pixels_of_an_enlarged_map(shape):
    maps = np.random.default_rng(0).random((3, *shape))
    large, (rows, columns) = np.kron(maps, np.ones((4, 4))), shape
    middle = large[:, rows : 3 * rows, columns : 3 * columns]
    assert localisation_score(maps) == pytest.approx(middle.sum((1, 2)) / large.sum((1, 2)))


def test_a_blank_map_has_no_localisation():
    assert np.isnan(localisation_score(np.zeros((1, 7, 7)))).all()


def test_similarity_agrees_with_scipy():
    maps, classes = np.random.default_rng(0).random((9, 7, 7)), np.array([0] * 5 + [1] * 3 + [2])
    expected = [1 - pdist(maps[classes == c].reshape(-1, 49), "cosine").mean() for c in (0, 1)]
    assert intra_class_similarity(maps, classes) == pytest.approx(np.mean(expected))


def test_imputation_is_within_a_grey_level_of_a_direct_solve():
    rng, size = np.random.default_rng(0), 128
    pixels = (rng.random((size, size)) * np.linspace(0, 255, size)).astype(np.uint8)
    removed = ndimage.zoom(rng.random((4, 4)), size / 4, order=1) > 0.45
    step, same = sparse.eye(size, k=1) + sparse.eye(size, k=-1), sparse.eye(size)
    weights = (sparse.kron(step, same) + sparse.kron(same, step)) / 6 + sparse.kron(step, step) / 12
    system, hole = (sparse.diags(weights @ np.ones(size**2)) - weights).tocsr(), removed.ravel()
    exact = spsolve(system[hole][:, hole], -system[hole][:, ~hole] @ pixels[~removed])

    filled = impute(pixels, removed)
    assert np.abs(filled[removed] - exact).max() < 1
    assert np.array_equal(filled[~removed], pixels[~removed])


def test_only_the_map_that_marks_what_the_model_reads_beats_chance(spots):
    table = faithfulness(spot_detector, *spots).set_index("method")
    assert table["beats_chance"].to_dict() == {
        "honest": True,
        "astray": False,
        "blank": False,
        "random": False,
    }
    # The patch falls from 204 to the scan's mean, which rounds to 4.
    assert table.loc["honest", "confidence_drop"] == pytest.approx(200 / 255)
    assert table.loc["honest", "average_drop"] == pytest.approx(200 / 204)
    assert table.loc["honest", "road"] == pytest.approx(0.8, abs=0.01)
    assert table.loc["astray", "road_gain_high"] < 0
    assert table.loc["blank", "road"] == table.loc["random", "road"]


def test_a_rise_in_confidence_is_counted_and_is_no_drop(spots):
    scans, targets, maps = spots
    row = faithfulness(spot_detector, scans, 0 * targets, {"honest": maps["honest"]}).iloc[0]
    assert (row["increase_in_confidence"], row["average_drop"]) == (1, 0)


def test_one_patient_cannot_show_a_gain(spots):
    table = faithfulness(spot_detector, *spots, patients=np.zeros(20))
    assert table["road_gain"][0] > 0
    assert not table["beats_chance"].any()


def test_passes_are_few_batched_and_repeatable(spots):
    batches = []

    def counting(scans):
        assert scans.dtype == np.uint8
        batches.append(len(scans))
        return spot_detector(scans)

    assert faithfulness(counting, *spots).equals(faithfulness(spot_detector, *spots))
    assert sum(batches) == 20 * (1 + 4 * 4)
    assert max(batches) <= 16


def test_maps_of_two_resolutions_have_no_fair_control(spots):
    scans, targets, maps = spots
    with pytest.raises(OctkerasError, match="one resolution"):
        faithfulness(spot_detector, scans, targets, {**maps, "fine": np.ones((20, 14, 14))})
