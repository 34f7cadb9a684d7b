import numpy as np
import pytest
from scipy import stats

from octkeras.contract import OctkerasError
from octkeras.data.examples import Examples
from octkeras.reliability.risk import Outcomes, certify
from octkeras.splits.sample_size import patients_for_risk


def faultless(n):
    return Outcomes(np.linspace(0, 1, n), np.ones(n, bool), np.zeros(n, bool))


def test_one_percent_takes_299_trusted_patients_with_no_error():
    assert certify(faultless(100), faultless(299), 0.01) == np.inf
    with pytest.raises(OctkerasError, match="need 299 trusted patients"):
        certify(faultless(100), faultless(298), 0.01)


@pytest.mark.parametrize("errors", [0, 1, 5])
def test_patients_needed_are_the_fewest_that_the_binomial_test_passes(errors):
    n = patients_for_risk(0.02, errors)
    assert stats.binom.cdf(errors, n, 0.02) <= 0.05 < stats.binom.cdf(errors, n - 1, 0.02)


def clinic(rng, patients):
    """Error is 0.2 x entropy, so the risk below a threshold t is 0.1 t. A patient's scans share
    their fate, and easy patients have more of them."""
    entropy = rng.random(patients)
    wrong = rng.random(patients) < 0.2 * entropy
    ids = np.repeat(np.arange(patients), np.where(entropy < 0.3, 8, 1))
    return Outcomes(entropy[ids], np.ones(len(ids), bool), wrong[ids]), ids


def test_certified_risk_is_exceeded_in_at_most_five_percent_of_draws():
    rng, risks = np.random.default_rng(0), []
    for _ in range(400):
        (guide, _), (test, ids) = clinic(rng, 200), clinic(rng, 900)
        rows = np.arange(len(ids))
        chosen = Examples(rows, rows, rows, ids, ids, ()).one_per_patient().rows
        try:
            threshold = certify(guide, Outcomes(*(x[chosen] for x in test)), 0.05)
        except OctkerasError:
            continue
        risks.append(0.1 * min(threshold, 1))
    assert len(risks) > 200  # it is no guarantee by refusing
    assert np.sum(np.array(risks) > 0.05) <= 0.05 * 400
    assert np.median(risks) > 0.02
