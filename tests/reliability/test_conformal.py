import numpy as np
import pytest
from mapie.classification import SplitConformalClassifier
from scipy import special
from sklearn.linear_model import LogisticRegression

from octkeras.contract import OctkerasError
from octkeras.layers import ConformalSets
from octkeras.reliability.quantiles import conformal_quantile
from octkeras.reliability.thresholds import conformal_floors
from octkeras.runs.settings import Rules
from octkeras.splits.sample_size import check_rules, patients_for_coverage


@pytest.mark.parametrize(
    ("n", "coverage", "rank"),
    [(7588, 0.99, 7514), (99, 0.9, 90), (99, 0.99, 99), (98, 0.99, np.inf)],
)
def test_threshold_is_the_score_at_the_conformal_rank(n, coverage, rank):
    scores = np.random.default_rng(0).permutation(n) + 1
    assert conformal_quantile(scores, coverage) == rank


def test_99_percent_needs_99_patients_however_many_scans():
    assert [patients_for_coverage(c) for c in (0.9, 0.95, 0.99)] == [9, 19, 99]
    layer, probabilities = ConformalSets(0.99), np.tile([0.99, 0.01], (980, 1))
    layer.adapt(probabilities, np.zeros(980, int), patients=np.arange(980) // 10)
    assert layer(probabilities).numpy().all()


@pytest.mark.parametrize(("n", "coverage"), [(500, 0.9), (333, 0.95), (1000, 0.99)])
def test_sets_equal_mapie_with_one_scan_a_patient(n, coverage):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(200 + n + 2000, 4))
    y = (2 * x + rng.gumbel(size=x.shape)).argmax(1)
    model, held, new = LogisticRegression().fit(x[:200], y[:200]), slice(200, 200 + n), x[200 + n :]
    mapie = SplitConformalClassifier(model, coverage, conformity_score="lac", prefit=True)
    _, expected = mapie.conformalize(x[held], y[held]).predict_set(new)
    layer = ConformalSets(coverage)
    layer.adapt(model.predict_proba(x[held]), y[held])
    np.testing.assert_array_equal(layer(model.predict_proba(new)), expected[..., 0])


def clinic(rng, patients):
    """Patients with easy scans come back often, and class 2 is rare and hard."""
    ease, label = rng.uniform(0, 4, patients), rng.choice(3, patients, p=[0.45, 0.4, 0.15])
    ids = np.repeat(np.arange(patients), 1 + (ease**2).astype(int))
    signal = np.eye(3)[label[ids]] * (ease * np.where(label == 2, 0.3, 1))[ids, None]
    return special.softmax(signal + rng.normal(size=signal.shape), axis=1), label[ids], ids


def simulated_coverage(*, by_patient, class_conditional):
    """The chance that a new patient's scan is covered: overall, then by class."""
    rng = np.random.default_rng(0)
    p, y, ids = clinic(rng, 5000)
    weights, found = 1 / np.bincount(ids)[ids], []
    for _ in range(300):
        *scans, patients = clinic(rng, 200)
        floors = conformal_floors(*scans, patients if by_patient else None, 0.9, class_conditional)
        covered = p[np.arange(len(y)), y] >= floors[y]
        groups = [y >= 0, y == 0, y == 1, y == 2]
        found.append([np.average(covered[g], weights=weights[g]) for g in groups])
    return np.mean(found, axis=0)


def test_coverage_holds_for_patients_with_several_scans_and_would_not_by_scan():
    assert 0.895 <= simulated_coverage(by_patient=True, class_conditional=False)[0] <= 0.92
    assert simulated_coverage(by_patient=False, class_conditional=False)[0] < 0.85


def test_class_conditional_sets_cover_the_class_that_marginal_ones_neglect():
    assert simulated_coverage(by_patient=True, class_conditional=False)[3] < 0.85
    assert simulated_coverage(by_patient=True, class_conditional=True).min() >= 0.89


def test_unreachable_coverage_names_each_shortfall():
    labels = ["A"] * 30 + ["B"] * 12 + ["C"] * 18
    rules = Rules(coverage=0.95, class_conditional=True)
    with pytest.raises(OctkerasError, match=r"B has 12 \(7 short\), C has 18 \(1 short\).*0\.92"):
        check_rules(rules, "ABC", labels, range(60))


def test_use_before_adapt_raises():
    with pytest.raises(OctkerasError, match=r"ConformalSets\.adapt"):
        ConformalSets()(np.ones((1, 2)))
