"""Turn the graph's outputs into rows that people read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from octkeras.contract import Decision, Metadata, Reason
from octkeras.data.scans import ScanError
from octkeras.deploy.sessions import Outputs

Row = dict[str, Any]
_SCORES = ("entropy", "mutual_information", "mc_std", "ood_score")
IDENTITY = ("patient", "eye", "visit", "series")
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
    Reason.MARKED: "has lines drawn along it, or is in false colour: export it plain",
    Reason.UNREADABLE: "not a readable B-scan",
    Reason.UNLIKE_ANY_SCAN: "unlike the B-scans of any scanner that the model knows",
    Reason.OTHER_DISEASE: "may be a disease that the model does not know",
    Reason.UNUSUAL: "unusual for {label}, so it may be a disease that the model does not know",
    Reason.UNFAMILIAR: "unlike the scans that calibrated the model, which knows only one source",
}


def columns(classes: Sequence[str]) -> list[str]:
    start = ["path", "frame", "label", "confidence", *(f"p_{name}" for name in classes)]
    return [
        *start,
        "prediction_set",
        *_SCORES,
        "decision",
        "reason",
        "familiar",
        *IDENTITY,
        "slice",
        "note",
        "reason_code",
    ]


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
    return dict.fromkeys(columns(classes)) | {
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
        "reason_code": int(verdict["reason"]),
    }


def distrust_marked(outputs: Outputs, marked: np.ndarray) -> Outputs:
    """Refer, unless they are rejected, the scans in which the reader found colour."""
    overruled = marked & (outputs["decision"] != Decision.REJECT)
    codes = {"decision": Decision.REFER, "reason": Reason.MARKED}
    return outputs | {
        name: np.where(overruled, np.int32(code), outputs[name]) for name, code in codes.items()
    }


def error_row(error: ScanError, classes: Sequence[str], frame: int = 0) -> Row:
    known = {"path": error.path, "frame": frame, "decision": "error", "reason": error.cause}
    return dict.fromkeys(columns(classes)) | known


def _number(value: np.floating) -> float:
    return float(str(value))  # a float32's own digits: 0.1, not 0.10000000149011612
