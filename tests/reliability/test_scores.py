import numpy as np
import pytest
from sklearn.covariance import LedoitWolf

from octkeras.layers import MahalanobisScore, TemperatureScaling


@pytest.mark.parametrize("truth", [0.708, 2.5])
def test_temperature_recovers_the_one_that_drew_the_labels(truth):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(20_000, 4))
    layer = TemperatureScaling()
    layer.adapt(logits, (logits / truth + rng.gumbel(size=logits.shape)).argmax(1))
    assert float(layer.temperature) == pytest.approx(truth, rel=0.03)


def test_faultless_validation_does_not_sharpen_to_certainty():
    layer = TemperatureScaling()
    layer.adapt(np.eye(3), [0, 1, 2])
    assert float(layer.temperature) == 1


@pytest.mark.parametrize(("scans", "width"), [(400, 16), (60, 256)])
def test_mahalanobis_equals_scikit_learn_far_from_the_origin(scans, width):
    rng = np.random.default_rng(0)
    labels = np.arange(scans) % 3
    mixing = rng.normal(size=(width, width)) * np.logspace(0, -3, width)
    x = (rng.normal(size=(scans + 20, width)) @ mixing + 50).astype("float32")
    x[:scans] += labels[:, None]
    means = np.array([x[:scans][labels == c].mean(0, dtype=float) for c in range(3)])
    reference = LedoitWolf(assume_centered=True).fit(x[:scans] - means[labels])
    expected = np.min([reference.mahalanobis(x[scans:] - mean) for mean in means], axis=0)
    layer = MahalanobisScore(3)
    layer.adapt(x[:scans], labels)
    np.testing.assert_allclose(layer(x[scans:]), expected, rtol=1e-4)
