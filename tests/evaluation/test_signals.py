import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from octkeras.evaluation.signals import by_correctness, correlation


def test_mann_whitney_worked_by_hand():
    # Two of the C(5, 2) = 10 orderings separate the groups this well.
    found = by_correctness(np.array([1, 2, 3, 8, 9, np.nan]), np.arange(6) < 3)
    assert (found.u, found.p_value) == pytest.approx((6, 0.2))
    assert (found.correct.mean, found.wrong.mean, found.wrong.scans) == (2, 8.5, 2)


def test_effect_size_is_the_auc_for_finding_errors(simulate):
    evidence = simulate(skill=1.5)
    values = evidence.outputs["variation_ratio"]
    expected = roc_auc_score(~evidence.correct, values)
    assert by_correctness(values, evidence.correct).auc == pytest.approx(expected)


def test_no_errors_leaves_the_test_undefined():
    assert np.isnan(by_correctness(np.arange(4.0), np.ones(4, bool)).p_value)


def test_correlation_skips_undefined_scans_and_constants():
    first, second = np.array([1, 2, 3, np.nan]), np.array([1, 3, 2, 100])
    assert correlation(first, second).r == pytest.approx(0.5)
    assert np.isnan(correlation(first, np.ones(4)).r)
