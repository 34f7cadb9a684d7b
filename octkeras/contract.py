"""What a verdict model promises to any runtime: its names, codes and metadata."""

import json
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import Any, Literal

FORMAT_VERSION = 1
OPSET = 17
METADATA_KEY = "octkeras"
NOTICE = "Research software, not a medical device."

INPUT = "scan"
OUTPUTS = (
    "probabilities",  # float32 [batch, classes], after temperature
    "logits",  # float32 [batch, classes], before temperature
    "embedding",  # float32 [batch, width], what the logits are computed from
    "prediction_set",  # bool [batch, classes]
    "entropy",  # float32 [batch], as are the five below
    "mutual_information",
    "variation_ratio",
    "mc_std",
    "confidence",
    "ood_score",
    "decision",  # int32 [batch], a Decision
    "reason",  # int32 [batch], a Reason
    "heatmap",  # float32 [batch, rows, columns] from 0 to 1, stretched over the whole scan
    "familiar",  # bool [batch]: like the scans that calibrated the model
)
CHECKS = ("unreadable", "novelty", "other_disease")
"""Further outputs, float32 [batch], of the models that have these checks. Low is good."""
ATTENTION = "attention_"
"""Begins the name of each attention layer's output, float32 [batch, rows, columns]."""

SWEEP = (0.9, 0.95, 0.97, 0.99)
"""The coverages whose floors a model records beside its own, for reports to compare."""

URGENCY = ("CNV", "RVO", "DME", "VID", "ERM", "DRUSEN")

Precision = Literal["fp32", "fp16", "int8"]
Enhancement = Literal["none", "clahe", "clahe-gamma", "clahe-gamma-unsharp"]


class OctkerasError(ValueError):
    """A fault in what the user gave. The message names the thing, the cause and the way out."""


class Decision(IntEnum):
    """What to do with a scan. `TRUST` speaks of the label, never of the eye's health."""

    TRUST = 0
    REFER = 1
    REJECT = 2


class Reason(IntEnum):
    """The first triage rule that a scan met. 1, 7 and 8 reject it, and the others refer it."""

    CONFIDENT = 0
    UNLIKE_TRAINING = 1
    EMPTY_SET = 2
    AMBIGUOUS_SET = 3
    HIGH_ENTROPY = 4
    HIGH_SPREAD = 5
    ALWAYS_REFERRED = 6
    UNREADABLE = 7
    UNLIKE_ANY_SCAN = 8
    OTHER_DISEASE = 9
    UNUSUAL = 10
    UNFAMILIAR = 11
    MARKED = 12  # given by the reader, as the graph sees no colour


@dataclass(frozen=True)
class Calibration:
    """What a model's reliability layers were fitted to. A threshold of None is a rule turned off.

    Attributes:
        floors: For each class, the least probability that puts it in the prediction set.
        sweep: Such floors at other coverages (keyed "0.9", "0.95", ...), where the calibration
            patients were enough to reach them.
        max_risk: The certified bound on the error among trusted scans, if one was asked for.
        scans, patients: How many set the thresholds.
        ood_threshold: The largest `ood_score` of a familiar scan. Above it a scan is rejected,
            unless the model has an `unreadable_threshold`.
        far_threshold, novelty_threshold: The `novelty` that gets a scan rejected, and referred.
        added_classes: Labels that the checks for an unknown disease let pass, as the model
            learned them later than those checks.
        trusts_unfamiliar: True only for a model that was trained on several sources.
        guaranteed: False where the coverage is an estimate from folds.
        sources: For each source of those scans, the averages that `monitor` compares with.
    """

    temperature: float
    coverage: float
    class_conditional: bool
    floors: tuple[float, ...]
    sweep: dict[str, tuple[float, ...]]
    entropy_threshold: float | None
    spread_threshold: float | None
    ood_threshold: float | None
    always_refer: tuple[str, ...]
    max_risk: float | None
    scans: int
    patients: int
    unreadable_threshold: float | None = None
    far_threshold: float | None = None
    novelty_threshold: float | None = None
    other_disease_threshold: float | None = None
    added_classes: tuple[str, ...] = ()
    trusts_unfamiliar: bool = False
    guaranteed: bool = True
    sources: dict[str, Any] | None = None


@dataclass(frozen=True)
class EyeRule:
    """What an eye's verdict needs beside its frames'.

    Attributes:
        urgency: Diseases, the most urgent first. Any that it leaves out come before these.
        healthy: The class that is no finding.
        max_suspicion: A healthy eye is trusted below this.
        coverage, patients: If it was calibrated on eyes: at least this share of diseased eyes is
            not a trusted healthy one, and how many patients had such eyes.
    """

    urgency: tuple[str, ...] = URGENCY
    healthy: str = "NORMAL"
    max_suspicion: float = 0.28
    coverage: float | None = None
    patients: int = 0


@dataclass(frozen=True)
class Metadata:
    """Everything that a client needs beside the graph. It holds no path, patient id or scan.

    Attributes:
        size: Height and width to which a scan is resized.
        head: What turns the embedding into logits. Heatmaps always explain the softmax head.
        mc_samples: 0 for a model whose head has no dropout.
        split_by: "image" marks a model whose splits may share patients.
        heatmap: How the `heatmap` output is made.
        overlap_checked: False if the calibration scans may have trained the model.
        eyes: How frames add up to an eye.
    """

    classes: tuple[str, ...]
    size: tuple[int, int]
    enhancement: Enhancement = "none"
    architecture: str = "custom"
    head: Literal["softmax", "trees"] = "softmax"
    precision: Precision = "fp32"
    mc_samples: int = 50
    split_by: Literal["patient", "image"] = "patient"
    calibration: Calibration | None = None
    format_version: int = FORMAT_VERSION
    heatmap: Literal["grad-cam", "lesion-map"] = "grad-cam"
    overlap_checked: bool = True
    eyes: EyeRule = EyeRule()

    @property
    def fitted(self) -> Calibration:
        """The calibration, for callers that cannot do without one."""
        if self.calibration is None:
            raise OctkerasError("This model is not calibrated yet. Call octkeras.adapt() first.")
        return self.calibration

    def to_json(self) -> str:
        return json.dumps(asdict(self), allow_nan=False)

    @classmethod
    def from_json(cls, text: str, source: object = "This model") -> Metadata:
        fields = json.loads(text, object_hook=_with_tuples)
        check_format(fields["format_version"], source)
        if fields["calibration"] is not None:
            fields["calibration"] = _known(Calibration, fields["calibration"])
        return _known(cls, fields | {"eyes": _known(EyeRule, fields.get("eyes", {}))})


def _known[T](kind: type[T], fields: dict[str, Any]) -> T:
    """A later release may add fields within the same format version."""
    return kind(**{name: fields[name] for name in kind.__annotations__ if name in fields})


def _with_tuples(fields: dict[str, object]) -> dict[str, object]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}


def check_format(version: int, source: object) -> None:
    """Refuse a run or a model that a later release wrote."""
    if version > FORMAT_VERSION:
        raise OctkerasError(
            f"{source} has format version {version}, and this octkeras reads up to "
            f"{FORMAT_VERSION}. Upgrade octkeras."
        )
