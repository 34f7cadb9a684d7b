import numpy as np
import pytest

from octkeras.contract import OctkerasError
from octkeras.evaluation.comparison import mcnemar, paired_t_test

ACCURACY = [97.90, 98.11, 97.98, 98.18, 97.93], [97.67, 97.90, 97.45, 97.31, 97.58]
MACRO_F1 = [97.10, 97.41, 97.56, 97.45, 97.24], [96.15, 96.46, 95.62, 95.39, 95.92]


@pytest.mark.parametrize(
    ("folds", "expected", "p"),
    [(ACCURACY, (3.59, 1.60, 0.10, 0.78), 0.023), (MACRO_F1, (6.08, 2.72, 0.78, 2.10), 0.004)],
)
def test_table_6_of_the_davis_net_paper(folds, expected, p):
    found = paired_t_test(*folds)
    values = found.t, found.d_z.value, found.difference.low, found.difference.high
    assert values == pytest.approx(expected, abs=0.005)
    assert (found.degrees_of_freedom, round(found.p_value, 3)) == (4, p)


def test_d_z_interval_covers_the_true_effect():
    samples = np.random.default_rng(0).normal(1.5, 1, (300, 5))
    found = [paired_t_test(sample, np.zeros(5)).d_z for sample in samples]
    assert np.mean([one.low <= 1.5 <= one.high for one in found]) == pytest.approx(0.95, abs=0.03)


def test_constant_differences_have_no_t():
    found = paired_t_test([0.3, 0.4, 0.5], [0.2, 0.3, 0.4])
    assert found.difference.value == pytest.approx(0.1)
    assert np.isnan(found.t)


def test_mcnemar_worked_by_hand():
    counts = [9, 1, 30]
    found = mcnemar(np.repeat([True, False, True], counts), np.repeat([False, True, True], counts))
    assert (found.only_first, found.only_second) == (9, 1)
    assert found.p_value == pytest.approx(2 * (1 + 10) / 2**10)
    assert 0 < found.difference.low < found.difference.value == pytest.approx(0.2)


def test_a_gain_that_comes_from_one_patient_is_not_shown():
    patients = np.arange(20).repeat(10)
    found = mcnemar(np.ones(200, bool), patients > 0, patients=patients)
    assert found.p_value < 0.01
    assert found.difference.low < 0


def test_models_that_agree_do_not_differ():
    assert mcnemar([True, False], [True, False]).p_value == 1


def test_unpaired_scores_are_refused():
    with pytest.raises(OctkerasError, match=r"shapes \(3,\) and \(2,\)"):
        paired_t_test([1, 2, 3], [1, 2])


@pytest.mark.parametrize(("wins", "shown"), [(0, False), (4, False), (5, False), (8, True)])
def test_the_interval_shows_a_gain_only_where_the_exact_test_does(wins, shown):
    found = mcnemar(np.ones(500, bool), np.arange(500) >= wins)
    assert (found.p_value < 0.05) == (found.difference.low > 0) == shown
    assert found.difference.low < wins / 500 < found.difference.high


def test_a_fold_without_a_score_leaves_the_test_undefined():
    found = paired_t_test([0.9, np.nan, 0.7], [0.8, 0.5, 0.4])
    assert np.isnan([found.difference.value, found.p_value, found.d_z.low]).all()
