import numpy as np
import pytest
from sklearn.metrics import roc_curve

from octkeras.evaluation.bootstrap import PatientBootstrap
from octkeras.evaluation.triage import buckets, risk_coverage, separation


def test_buckets_of_the_davis_net_paper():
    counts = [3733, 9, 1199, 121]
    decisions, correct = np.repeat([0, 0, 1, 1], counts), np.repeat([True, False] * 2, counts)
    found = buckets(decisions, correct, PatientBootstrap(np.arange(5062) // 10, draws=50))
    assert round(found["trust"].share.value, 3) == 0.739
    assert round(found["trust"].accuracy.value, 4) == 0.9976
    assert round(found["refer"].accuracy.value, 4) == 0.9083
    assert found["reject"].share.count == 0


def test_aurc_worked_by_hand():
    curve = risk_coverage(np.array([0.4, 0.1, 0.3, 0.2]), np.array([True, True, False, True]))
    assert curve.risk == pytest.approx([0, 0, 1 / 3, 1 / 4])
    assert curve.aurc == pytest.approx(7 / 48)


def test_a_constant_uncertainty_scores_the_error_rate_in_any_order():
    correct = np.arange(10) < 7
    for order in (correct, correct[::-1]):
        assert risk_coverage(np.zeros(10), order).aurc == pytest.approx(0.3)


def test_fpr_at_95_tpr_agrees_with_the_roc_curve():
    rng = np.random.default_rng(0)
    good, foreign = rng.normal(size=333), rng.normal(2, size=150)
    false, true, _ = roc_curve(np.arange(483) < 333, -np.r_[good, foreign], drop_intermediate=False)
    found = separation(good, foreign)
    assert found.fpr_at_95_tpr == pytest.approx(false[np.argmax(true >= 0.95)])
    assert found.auroc == pytest.approx(np.mean(foreign[:, None] > good))
