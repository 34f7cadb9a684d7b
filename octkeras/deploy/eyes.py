"""One verdict for an eye, from the rows of its B-scans. The shell, Python and the server share it.

A lesion spans neighbouring frames and noise does not. So a finding takes two neighbours, and one
frame alone can get an eye referred, but cannot give it its label.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from octkeras.contract import Metadata, Reason
from octkeras.data.volumes import ranges
from octkeras.deploy.rows import IDENTITY, Row

EYE_COLUMNS = (
    *IDENTITY,
    *("label", "decision", "reason"),
    "findings",  # each disease that was seen, with its slices: "CNV: 3-5|DRUSEN: 1-2 6-9"
    *("first_path", "first_frame", "first_slice"),  # the B-scan to look at first
    *("frames", "suspicion", "familiar", "note"),
)
LONE = 0.3
"""What a frame's probability of disease is multiplied by, if its neighbours' are lower still."""
BLIND_RUN = 3
"""So many neighbours that the model cannot judge could hide a lesion."""
_BLIND = (Reason.OTHER_DISEASE, Reason.UNUSUAL, Reason.UNFAMILIAR, Reason.MARKED)


@dataclass
class _Eye:
    """What an eye's series have shown so far. Its size does not grow with their frames."""

    identity: Row
    series: list[str] = field(default_factory=list)
    decisions: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    certain: set[str] = field(default_factory=set)  # trusted in two neighbours
    likely: set[str] = field(default_factory=set)  # the label of two neighbours
    lone: set[str] = field(default_factory=set)  # trusted in any frame
    slices: dict[str, list[str]] = field(default_factory=dict)
    clearest: dict[str, Row] = field(default_factory=dict)
    suspicion: float = 0.0
    suspect: Row | None = None
    doubt: Row | None = None  # a frame that was not read, or one of a run that cannot be judged
    notes: dict[str, None] = field(default_factory=dict)
    unfamiliar: int = 0


def by_eye(rows: Iterable[Row], metadata: Metadata) -> Iterator[Row]:
    """A row for each `case` among the rows, whose series each come together and in order."""
    eyes: dict[str, _Eye] = {}
    healthy = healthy_class(metadata)
    for (case, _), group in groupby(rows, lambda row: (row["case"], row["series"])):
        frames = list(group)
        _add_series(eyes.setdefault(case, _Eye(frames[0])), frames, healthy)
    for case, eye in eyes.items():
        yield _verdict(eye, metadata) | {"case": case}


def healthy_class(metadata: Metadata) -> str | None:
    names = {name.casefold(): name for name in metadata.classes}
    usual = (metadata.eyes.healthy.casefold(), "normal", "healthy", "no", "control")
    return next((names[name] for name in usual if name in names), None)


def by_urgency(metadata: Metadata) -> list[str]:
    """The classes, the most urgent first and the healthy one last."""
    ranks = {name.casefold(): rank for rank, name in enumerate(metadata.eyes.urgency)}
    healthy = healthy_class(metadata)
    return sorted(metadata.classes, key=lambda c: (c == healthy, ranks.get(c.casefold(), -1)))


def _add_series(eye: _Eye, frames: Sequence[Row], healthy: str | None) -> None:
    read = [row for row in frames if row["label"] is not None]
    eye.series.append(frames[0]["series"] or "")
    eye.decisions.update(row["decision"] for row in frames)
    eye.labels.update(row["label"] for row in read)
    eye.notes |= dict.fromkeys(row["note"] for row in frames if row["note"])
    eye.unfamiliar += sum(not row["familiar"] for row in read)
    for one, other in pairwise(read * 2 if len(frames) == 1 else read):
        if one["label"] == other["label"]:
            eye.likely.add(one["label"])
            if one["decision"] == other["decision"] == "trust":
                eye.certain.add(one["label"])
    eye.lone |= {row["label"] for row in read if row["decision"] == "trust"}
    for label in {row["label"] for row in read}:
        own = [row for row in read if row["label"] == label]
        eye.slices.setdefault(label, []).append(ranges([row["slice"] for row in own]))
        rivals = [*own, eye.clearest.get(label, own[0])]
        eye.clearest[label] = max(
            rivals, key=lambda row: (row["decision"] == "trust", row["confidence"])
        )

    disease = [1 - row.get(f"p_{healthy}", 0) for row in read]
    for i, row in enumerate(read):
        suspicion = disease[i] * max([LONE, *disease[max(i - 1, 0) : i], *disease[i + 1 : i + 2]])
        suspicion = round(suspicion, 6)
        if eye.suspect is None or suspicion > eye.suspicion:
            eye.suspicion, eye.suspect = suspicion, row
    for is_blind, group in groupby(
        frames, lambda row: row["label"] is None or row["reason_code"] in _BLIND
    ):
        run = list(group)
        broken = [row for row in run if row["decision"] == "error"]
        if is_blind and (broken or len(run) >= min(BLIND_RUN, len(frames))):
            eye.doubt = eye.doubt or (broken or run[len(run) // 2 :])[0]


def _verdict(eye: _Eye, metadata: Metadata) -> Row:
    healthy, count = healthy_class(metadata), eye.decisions.total()
    diseases = [name for name in by_urgency(metadata) if name != healthy]
    seen = [name for name in diseases if name in eye.likely | eye.lone]
    label: str | None
    label, decision, reason, first = _decide(eye, diseases, healthy, metadata.eyes.max_suspicion)
    if count == 1:
        label, decision, reason = (eye.identity[name] for name in ("label", "decision", "reason"))
    return {name: eye.identity[name] for name in IDENTITY} | {
        "series": "|".join(filter(None, dict.fromkeys(eye.series))),
        "label": label,
        "decision": decision,
        "reason": reason,
        "findings": "|".join(f"{name}: {', '.join(eye.slices[name])}" for name in seen),
        **{f"first_{name}": first[name] for name in ("path", "frame", "slice")},
        "frames": count - eye.decisions["error"],
        "suspicion": eye.suspicion,
        "familiar": eye.unfamiliar < eye.labels.total() / 2,
        "note": "; ".join(eye.notes),
    }


def _decide(
    eye: _Eye, diseases: list[str], healthy: str | None, max_suspicion: float
) -> tuple[str | None, str, str, Row]:
    """The label, the decision, the reason and the frame to look at first."""
    count, doubt = eye.decisions.total(), eye.doubt
    certain, likely, lone = (
        [c for c in diseases if c in it] for it in (eye.certain, eye.likely, eye.lone)
    )
    if eye.suspect is None and eye.decisions["error"]:
        return None, "error", (doubt or eye.identity)["reason"], doubt or eye.identity
    if eye.suspect is None or (eye.decisions["reject"] > count / 2 and not certain):
        reason = f"{eye.decisions['reject']} of {count} frames are rejected"
        return None, "reject", reason, doubt or eye.identity
    fallback = healthy if healthy and healthy in eye.labels else eye.labels.most_common(1)[0][0]
    label = [*certain, *likely, fallback][0]
    worse = diseases[: diseases.index(label)] if label in diseases else diseases
    if rival := next((name for name in worse if name in likely or name in lone), None):
        where = "in neighbouring frames" if rival in likely else "in one frame"
        return label, "refer", f"could be {rival}, seen {where}", eye.clearest[rival]
    if doubt and (worse or label == healthy):
        return label, "refer", f"slice {doubt['slice']}: {doubt['reason']}", doubt
    if label != healthy:
        if label in certain:
            return label, "trust", f"{label} in neighbouring frames", eye.clearest[label]
        return (
            label,
            "refer",
            f"could be {label}, but no two neighbouring frames are sure",
            eye.clearest[label],
        )
    if eye.suspicion >= max_suspicion:
        return label, "refer", f"slice {eye.suspect['slice']} may show disease", eye.suspect
    if eye.decisions["trust"] < count / 2:
        return (
            label,
            "refer",
            f"only {eye.decisions['trust']} of {count} frames are trusted",
            eye.suspect,
        )
    return label, "trust", f"no finding in {count} frames", eye.suspect
