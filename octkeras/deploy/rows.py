"""Turn the graph's outputs into rows that people read. Nothing is decided here."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from octkeras.contract import Decision, Metadata, Reason
from octkeras.data.scans import ScanError

Row = dict[str, Any]
_SCORES = ("entropy", "mutual_information", "mc_std", "ood_score")
_REASONS = {
    Reason.CONFIDENT: "only {label} is plausible, and uncertainty is low",
    Reason.UNLIKE_TRAINING: (
        "unlike the training scans (distance {ood_score:,.0f}, limit {limits.ood_threshold:,.0f})"
    ),
    Reason.EMPTY_SET: "no class is probable enough for the prediction set",
    Reason.AMBIGUOUS_SET: "cannot rule out {others}",
    Reason.HIGH_ENTROPY: "uncertain (entropy {entropy:.3g}, limit {limits.entropy_threshold:.3g})",
    Reason.HIGH_SPREAD: (
        "unstable under dropout (spread {mc_std:.3g}, limit {limits.spread_threshold:.3g})"
    ),
    Reason.ALWAYS_REFERRED: "{label} is always referred",
    Reason.UNREADABLE: "not a readable B-scan",
    Reason.UNLIKE_ANY_SCAN: "unlike the B-scans of any scanner that the model knows",
    Reason.OTHER_DISEASE: "may be a disease that the model does not know",
    Reason.UNUSUAL: "unusual for {label}, so it may be a disease that the model does not know",
    Reason.UNFAMILIAR: "unlike the scans that calibrated the model, which knows only one source",
}


def columns(classes: Sequence[str]) -> list[str]:
    start = ["path", "frame", "label", "confidence", *(f"p_{name}" for name in classes)]
    return [*start, "prediction_set", *_SCORES, "decision", "reason", "familiar"]


def verdict_row(path: str, frame: int, verdict: Mapping[str, Any], metadata: Metadata) -> Row:
    """The row of one scan, from its share of each output."""
    classes, decision = metadata.classes, Decision(int(verdict["decision"]))
    label = classes[verdict["probabilities"].argmax()]
    members = [classes[i] for i in np.flatnonzero(verdict["prediction_set"])]
    scores = {name: _number(verdict[name]) for name in _SCORES}
    reason = "the network gave no finite score"
    if np.isfinite(list(scores.values())).all():
        others = " or ".join(name for name in members if name != label)
        template = _REASONS[Reason(int(verdict["reason"]))]
        reason = template.format(label=label, others=others, limits=metadata.fitted, **scores)
    return {
        "path": path,
        "frame": frame,
        "label": None if decision is Decision.REJECT else label,
        "confidence": _number(verdict["confidence"]),
        **{f"p_{c}": _number(p) for c, p in zip(classes, verdict["probabilities"], strict=True)},
        "prediction_set": "|".join(members),
        **scores,
        "decision": decision.name.lower(),
        "reason": reason,
        # The first release's files have no such output, and reject whatever is unfamiliar.
        "familiar": bool(verdict.get("familiar", decision is not Decision.REJECT)),
    }


def error_row(error: ScanError, classes: Sequence[str], frame: int = 0) -> Row:
    known = {"path": error.path, "frame": frame, "decision": "error", "reason": error.cause}
    return dict.fromkeys(columns(classes)) | known


def _number(value: np.floating) -> float:
    return float(str(value))  # a float32's own digits: 0.1, not 0.10000000149011612
