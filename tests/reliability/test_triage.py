import numpy as np
import pytest

from octkeras.contract import Decision, Reason
from octkeras.layers import Triage

CLEAR = {
    "probabilities": [0.9, 0.07, 0.03],
    "prediction_set": [True, False, False],
    "entropy": 0.1,
    "mc_std": 0.01,
    "ood_score": 10.0,
}
REFERRED = {
    "empty set": ({"prediction_set": [False] * 3}, Reason.EMPTY_SET),
    "two classes": ({"prediction_set": [True, True, False]}, Reason.AMBIGUOUS_SET),
    "only another class": ({"prediction_set": [False, True, False]}, Reason.AMBIGUOUS_SET),
    "entropy": ({"entropy": 0.76}, Reason.HIGH_ENTROPY),
    "entropy not a number": ({"entropy": np.nan}, Reason.HIGH_ENTROPY),
    "spread": ({"mc_std": 0.151}, Reason.HIGH_SPREAD),
    "always": (
        {"probabilities": [0.05, 0.05, 0.9], "prediction_set": [False, False, True]},
        Reason.ALWAYS_REFERRED,
    ),
}


def verdict(**changes):
    layer, steps = Triage(always_refer=[2]), np.arange(1, 101)
    layer.adapt(entropy=steps / 100, ood_score=steps)
    scores = {name: np.array([value]) for name, value in (CLEAR | changes).items()}
    found = layer(scores)
    return int(found["decision"][0]), int(found["reason"][0])


def test_a_clear_scan_is_trusted_up_to_and_on_the_thresholds():
    assert verdict() == verdict(entropy=0.75, ood_score=97.0) == (Decision.TRUST, Reason.CONFIDENT)


@pytest.mark.parametrize("case", REFERRED)
def test_each_rule_refers_with_its_own_reason(case):
    changes, reason = REFERRED[case]
    assert verdict(**changes) == (Decision.REFER, reason)


@pytest.mark.parametrize("score", [97.5, np.inf, np.nan])
def test_rejection_comes_before_every_other_rule(score):
    assert verdict(ood_score=score, entropy=1.0) == (Decision.REJECT, Reason.UNLIKE_TRAINING)


def test_a_patient_with_many_scans_counts_once():
    layer, scores = Triage(), [1.0, 2.0, 3.0, *[9.0] * 50]
    layer.adapt(scores, scores, patients=[0, 1, 2, *[3] * 50], entropy_quantile=0.5)
    assert float(layer.max_entropy) == 2


@pytest.mark.parametrize(
    ("changes", "several", "expected"),
    [
        ({"ood_score": 500.0}, False, (Decision.REFER, Reason.UNFAMILIAR)),
        ({"ood_score": 500.0}, True, (Decision.TRUST, Reason.CONFIDENT)),
        ({"unreadable": 0.6}, True, (Decision.REJECT, Reason.UNREADABLE)),
        ({"novelty": 9.0}, True, (Decision.REJECT, Reason.UNLIKE_ANY_SCAN)),
        ({"novelty": 5.0}, True, (Decision.REFER, Reason.UNUSUAL)),
        ({"other_disease": np.nan}, True, (Decision.REFER, Reason.OTHER_DISEASE)),
    ],
)
def test_with_a_readable_head_only_a_model_of_several_sources_trusts_the_unfamiliar(
    changes, several, expected
):
    limits = {"unreadable": 0.5, "far": 8.0, "novelty": 4.0, "other_disease": 0.5}
    layer = Triage(
        limits={f"{k}_threshold": x for k, x in limits.items()}, trusts_unfamiliar=several
    )
    layer.adapt(entropy=[1.0], ood_score=[100.0])
    scores = CLEAR | {"unreadable": 0.1, "novelty": 1.0, "other_disease": 0.1} | changes
    found = layer({name: np.array([value]) for name, value in scores.items()})
    assert (int(found["decision"][0]), int(found["reason"][0])) == expected
    assert bool(found["familiar"][0]) == ("ood_score" not in changes)


def test_a_class_that_was_added_later_is_no_unknown_disease_but_may_be_unreadable():
    limits = {"unreadable_threshold": 0.5, "other_disease_threshold": 0.5}
    label, found = int(np.argmax(CLEAR["probabilities"])), []
    for added, unreadable in ((label, 0.1), (label + 1, 0.1), (label, 0.9)):
        (layer := Triage(limits=limits, added_classes=[added])).adapt([1.0], [100.0])
        scores = CLEAR | {"unreadable": unreadable, "other_disease": 0.9}
        found.append(int(layer({k: np.array([x]) for k, x in scores.items()})["reason"][0]))
    assert found == [Reason.CONFIDENT, Reason.OTHER_DISEASE, Reason.UNREADABLE]
