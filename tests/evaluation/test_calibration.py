import numpy as np
import pytest
from scipy import special
from sklearn import metrics
from sklearn.calibration import calibration_curve

from octkeras.evaluation.calibration import class_reliability, reliability


@pytest.fixture(scope="module")
def underconfident():
    """Logits that are exactly calibrated at a temperature of 0.5."""
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3))
    return logits, (logits / 0.5 + rng.gumbel(size=logits.shape)).argmax(axis=1)


def test_errors_worked_by_hand():
    # 90% is stated four times and comes true three; 55% is stated once and fails.
    logits = np.log([[0.9, 0.1]] * 4 + [[0.55, 0.45]])
    found = reliability(logits, np.array([0, 0, 0, 1, 1]))
    assert (found.ece, found.mce) == pytest.approx(((4 * 0.15 + 0.55) / 5, 0.55))


def test_brier_and_nll_agree_with_scikit_learn(underconfident):
    logits, truth = underconfident
    probabilities = special.softmax(logits / 2, axis=1)
    found = reliability(logits, truth, temperature=2)
    assert found.nll == pytest.approx(metrics.log_loss(truth, probabilities))
    assert found.brier == pytest.approx(metrics.brier_score_loss(truth, probabilities))


def test_one_class_agrees_with_scikit_learn(underconfident):
    logits, truth = underconfident
    stated, found = special.softmax(logits, axis=1)[:, 1], class_reliability(logits, truth, 1)
    observed, means = calibration_curve(truth == 1, stated, n_bins=15)
    assert [point.observed for point in found.bins] == pytest.approx(observed)
    assert [point.stated for point in found.bins] == pytest.approx(means)
    assert found.nll == pytest.approx(metrics.log_loss(truth == 1, stated))
    assert found.brier == pytest.approx(metrics.brier_score_loss(truth == 1, stated))


def test_the_true_temperature_removes_the_error(underconfident):
    assert reliability(*underconfident).ece > 0.1
    assert reliability(*underconfident, temperature=0.5).ece < 0.015
    assert class_reliability(*underconfident, 0, temperature=0.5).ece < 0.015


def test_a_saturated_error_has_a_finite_nll():
    logits, truth = np.float32([[500, 0]]), np.array([1])
    assert reliability(logits, truth).nll == class_reliability(logits, truth, 0).nll == 500
