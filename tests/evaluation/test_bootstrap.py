import numpy as np
import pytest
from scipy import stats

from octkeras.evaluation.bootstrap import PatientBootstrap


@pytest.mark.parametrize("hits", [0, 1, 30, 57, 60])
def test_one_scan_a_patient_gives_the_exact_binomial_interval(hits):
    found = PatientBootstrap(np.arange(60), draws=4000).share(np.arange(60) < hits)
    exact = stats.binomtest(hits, 60).proportion_ci()
    assert (found.count, found.total, found.value) == (hits, 60, hits / 60)
    assert (found.low, found.high) == pytest.approx(exact, abs=0.004)


def test_copies_of_a_scan_do_not_narrow_the_interval():
    hits, patients = np.arange(40) % 5 > 0, np.arange(40)
    once = PatientBootstrap(patients).share(hits)
    copied = PatientBootstrap(patients.repeat(25)).share(hits.repeat(25))
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_no_errors_is_not_certainty():
    found = PatientBootstrap(np.arange(20).repeat(50)).share(np.ones(1000, bool))
    assert (found.low, found.high) == pytest.approx((0.025 ** (1 / 20), 1))


@pytest.mark.parametrize(
    ("patients", "right", "wrong"), [(60, 3.2, 0.8), (40, 1.96, 0.04), (8, 1.6, 0.4)]
)
def test_intervals_cover_the_truth_where_resampling_scans_would_not(patients, right, wrong):
    rng, truth = np.random.default_rng(0), right / (right + wrong)
    covered = naive = 0
    for _ in range(200):
        owner = np.arange(patients).repeat(rng.integers(1, 20, patients))
        hits = rng.random(len(owner)) < rng.beta(right, wrong, patients)[owner]
        found = PatientBootstrap(owner, draws=100).share(hits)
        by_scan = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
        covered += found.low <= truth <= found.high
        naive += by_scan.low <= truth <= by_scan.high
    assert covered / 200 >= 0.93
    assert naive / 200 < 0.85


def test_per_patient_share_counts_each_patient_once():
    bootstrap = PatientBootstrap(np.array(["a", "a", "a", "b"]))
    hits = np.array([True, True, True, False])
    assert bootstrap.share(hits).value == 0.75
    assert bootstrap.share(hits, per_patient=True).value == 0.5


def test_share_of_nothing_is_undefined():
    found = PatientBootstrap(np.arange(3)).share(np.ones(3, bool), np.zeros(3, bool))
    assert np.isnan([found.value, found.low, found.high]).all()


def test_draws_of_a_mean_spread_as_its_standard_error():
    values = np.random.default_rng(0).normal(size=200)
    draws = PatientBootstrap(np.arange(200), draws=4000).means(values)
    assert draws[0] == pytest.approx(values.mean())
    assert draws.std() == pytest.approx(stats.sem(values), rel=0.05)


def test_intervals_cover_where_a_few_patients_have_most_scans():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        counts = rng.lognormal(np.log(20) - 1.5**2 / 2, 1.5, 400).round().clip(1, 800).astype(int)
        patients = np.arange(400).repeat(counts)
        hits = rng.random(len(patients)) < rng.beta(0.95, 0.05, 400)[patients]
        found = PatientBootstrap(patients, draws=100).share(hits)
        covered.append(found.low <= 0.95 <= found.high)
    assert np.mean(covered) >= 0.94
