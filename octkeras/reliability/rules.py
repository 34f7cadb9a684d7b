"""The triage rules, once for the graph and for NumPy."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from octkeras.contract import Calibration, Reason

_REJECTING = (Reason.UNLIKE_TRAINING, Reason.UNREADABLE, Reason.UNLIKE_ANY_SCAN)
_CHECKS = {
    "unreadable_threshold": ("unreadable", Reason.UNREADABLE),
    "far_threshold": ("novelty", Reason.UNLIKE_ANY_SCAN),
    "other_disease_threshold": ("other_disease", Reason.OTHER_DISEASE),
    "novelty_threshold": ("novelty", Reason.UNUSUAL),
}


def check_limits(fitted: Calibration) -> dict[str, float]:
    """The thresholds of those further checks that a model has."""
    return {name: limit for name in _CHECKS if (limit := getattr(fitted, name)) is not None}


def or_infinity(threshold: float | None) -> float:
    return math.inf if threshold is None else threshold


def triage(
    xp: Any,
    scores: Mapping[str, Any],
    label: Any,
    *,
    max_entropy: Any,
    max_ood_score: Any,
    max_spread: float | None,
    always_refer: Sequence[int],
    added_classes: Sequence[int],
    limits: Mapping[str, float],
    trusts_unfamiliar: bool,
) -> dict[str, Any]:
    """Each scan's `decision`, `reason` and `familiar`.

    Args:
        xp: `keras.ops` or `numpy`.
        label: One-hot floats.
    """
    members = xp.where(scores["prediction_set"], 1.0, 0.0)
    familiar = scores["ood_score"] <= max_ood_score

    def is_among(classes: Sequence[int]) -> Any:
        marks = xp.array([float(c in classes) for c in range(label.shape[-1])], "float32")
        return xp.sum(label * marks, axis=-1) > 0

    # Each rule says what passes, so that a NaN passes none.
    passes = {} if "unreadable_threshold" in limits else {Reason.UNLIKE_TRAINING: familiar}
    for name, (score, code) in _CHECKS.items():
        if name in limits:
            passes[code] = scores[score] <= limits[name]
            if added_classes and code not in _REJECTING:
                passes[code] = xp.logical_or(passes[code], is_among(added_classes))
    passes |= {
        Reason.EMPTY_SET: xp.sum(members, axis=-1) > 0,
        Reason.AMBIGUOUS_SET: xp.sum(members * (1 - label), axis=-1) < 1,
        Reason.HIGH_ENTROPY: scores["entropy"] <= max_entropy,
        Reason.HIGH_SPREAD: scores["mc_std"] <= or_infinity(max_spread),
        Reason.ALWAYS_REFERRED: xp.logical_not(is_among(always_refer)),
    }
    if not trusts_unfamiliar:
        passes[Reason.UNFAMILIAR] = familiar
    decision = reason = xp.zeros_like(scores["entropy"], "int32")
    for code, passed in reversed(passes.items()):
        reason = xp.where(passed, reason, int(code))
        decision = xp.where(passed, decision, 1 + (code in _REJECTING))
    return {"decision": decision, "reason": reason, "familiar": familiar}
