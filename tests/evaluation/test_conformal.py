import numpy as np
import pytest

from octkeras.evaluation.bootstrap import PatientBootstrap
from octkeras.evaluation.conformal import ambiguity_test, coverage, pairings, prediction_sets

SETS = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 1], [0, 1, 1]], bool)


def test_chi_square_of_the_davis_net_paper():
    ambiguous, scans = (72, 18, 130, 73), (2246, 694, 529, 1593)
    second = np.concatenate([np.arange(n) < k for k, n in zip(ambiguous, scans, strict=True)])
    found = ambiguity_test(np.c_[np.ones_like(second), second], np.arange(4).repeat(scans))
    assert (round(found.statistic, 1), found.degrees_of_freedom) == (387.1, 3)


def test_chi_square_is_undefined_without_an_ambiguous_set():
    assert np.isnan(ambiguity_test(np.eye(3, dtype=bool), np.arange(3)).p_value)


def test_coverage_worked_by_hand_leaves_out_an_unknown_class():
    found = coverage(SETS, np.array([0, 1, 2, 2, -1]), PatientBootstrap(np.array([*"aabac"])))
    assert (found.by_scan.count, found.by_scan.total) == (3, 4)
    assert found.by_patient.value == pytest.approx(0.5)
    assert (found.ambiguous.count, found.empty, found.mean_size) == (2, 1, 1.25)


def test_a_probability_at_its_floor_is_in_the_set():
    # float32(0.7) is below the float64 0.7, and the graph compares in float32.
    assert prediction_sets(np.float32([[0.7, 0.3]]), (0.7, 0.31)).tolist() == [[True, False]]


def test_pairings_come_commonest_first():
    assert list(pairings(SETS).items()) == [((1, 2), 2), ((0, 1), 1)]
