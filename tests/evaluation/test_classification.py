import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from octkeras.evaluation.bootstrap import PatientBootstrap
from octkeras.evaluation.classification import auc, classification


def test_scores_agree_with_scikit_learn(simulate):
    evidence = simulate(skill=1.5)
    probabilities, truth = evidence.outputs["probabilities"].round(1), evidence.truth  # with ties
    predicted = probabilities.argmax(axis=1)
    found = classification(probabilities, truth, PatientBootstrap(evidence.patients, draws=50))

    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, predicted)
    expected = {
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "specificity": [metrics.recall_score(truth != c, predicted != c) for c in range(4)],
        "auc": metrics.roc_auc_score(np.eye(4)[truth], probabilities, average=None),
    }
    for name, values in expected.items():
        assert [getattr(one, name).value for one in found.by_class] == pytest.approx(values)
        assert getattr(found.macro, name).value == pytest.approx(np.mean(values))


def test_macro_skips_an_absent_class_and_charges_for_one_never_called():
    truth, predicted = np.array([0, 0, 1, 1, -1]), np.array([0, 2, 0, 0, 0])
    found = classification(np.eye(3)[predicted], truth, PatientBootstrap(np.arange(5)))
    assert found.by_class[0].precision.value == 1 / 4  # the unknown scan is a false alarm
    assert np.isnan([found.by_class[1].precision.value, found.by_class[2].recall.value]).all()
    assert found.macro.precision.value == 1 / 8
    assert found.macro.recall.value == 1 / 4


def test_auc_interval_covers_the_binormal_truth():
    rng, owner = np.random.default_rng(0), np.arange(60).repeat(5)
    bootstrap, positive = PatientBootstrap(owner, draws=200), owner < 30
    truth = stats.norm.cdf(1.2 / np.sqrt(2))
    found = [
        auc(
            1.2 * positive + rng.normal(0, 0.8, 60)[owner] + rng.normal(0, 0.6, 300),
            positive,
            bootstrap,
        )
        for _ in range(200)
    ]
    assert np.mean([one.low <= truth <= one.high for one in found]) >= 0.93
    assert np.mean([one.high - one.low for one in found]) < 0.25


def test_macro_interval_is_wide_when_one_class_is_rare():
    truth = np.array([0] * 200 + [1] * 2)
    found = classification(np.eye(2)[truth], truth, PatientBootstrap(np.arange(202)))
    assert found.macro.recall.value == 1
    assert found.macro.recall.low < 0.6
