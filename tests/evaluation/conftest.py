import numpy as np
import pytest
from scipy import special

from octkeras.contract import Calibration, Decision, Metadata, Reason
from octkeras.evaluation.evidence import Evidence

TEMPERATURE = 0.7


def simulate(
    classes=("CNV", "DME", "DRUSEN", "NORMAL"), *, scans=240, skill=3.0, labels=None, **extras
):
    """Evidence from an imaginary model, on patients with three scans each."""
    rng = np.random.default_rng(0)
    patients = np.arange(scans) // 3
    labels = np.array(labels or classes)
    labels = labels[patients % len(labels)]
    logits = rng.normal(size=(scans, len(classes))) + skill * (labels[:, None] == np.array(classes))
    probabilities = special.softmax(logits / TEMPERATURE, axis=1).astype(np.float32)
    entropy = special.entr(special.softmax(logits, axis=1)).sum(axis=1)
    sets, ood_score = probabilities >= 0.1, rng.gamma(9, size=scans)
    rules = [ood_score > 16, sets.sum(axis=1) > 1, entropy > 0.9]
    reasons = [Reason.UNLIKE_TRAINING, Reason.AMBIGUOUS_SET, Reason.HIGH_ENTROPY]
    outputs = {
        "probabilities": probabilities,
        "logits": logits.astype(np.float32),
        "prediction_set": sets,
        "entropy": entropy,
        "mutual_information": entropy * rng.random(scans) / 20,
        "variation_ratio": rng.binomial(50, 1 - probabilities.max(axis=1)) / 100,
        "mc_std": entropy * rng.random(scans) / 10,
        "confidence": probabilities.max(axis=1),
        "ood_score": ood_score,
        "decision": np.select(rules, [Decision.REJECT, Decision.REFER, Decision.REFER]),
        "reason": np.select(rules, reasons),
        "heatmap": rng.random((scans, 7, 7), np.float32) ** 4,
    }
    calibration = Calibration(
        temperature=TEMPERATURE,
        coverage=0.97,
        class_conditional=False,
        floors=(0.1,) * len(classes),
        sweep={
            level: (floor,) * len(classes)
            for level, floor in {"0.9": 0.6, "0.95": 0.3, "0.97": 0.1}.items()
        },
        entropy_threshold=0.9,
        spread_threshold=None,
        ood_threshold=16.0,
        always_refer=(),
        max_risk=None,
        scans=180,
        patients=60,
    )
    metadata = Metadata(tuple(classes), (224, 224), calibration=calibration)
    return Evidence(metadata, labels, patients.astype(str), outputs, **extras)


@pytest.fixture(scope="session", name="simulate")
def simulate_fixture():
    return simulate
