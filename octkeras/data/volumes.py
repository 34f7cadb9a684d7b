"""One row a volume from the rows of its B-scans. The guarantees hold for B-scans, not for these."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from octkeras.data.writing import Row

VOLUME_COLUMNS = (
    "path",
    "frames",
    "findings",  # every class that any frame was given: "CNV|NORMAL"
    "finding_frames",  # the frames behind each: "CNV: 3-5 9|NORMAL: 0-2 6-8"
    "not_excluded",  # other classes in the prediction set of a frame that was not rejected
    "doubtful_share",  # frames referred, rejected or unreadable, over all frames
    "doubtful_frames",
    "decision",
    "reason",
)


def by_volume(rows: Iterable[Row], classes: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Sum up each file's consecutive prediction rows, holding one file's rows at a time.

    Nothing is averaged or put to a vote: one frame is enough for a finding. A volume is rejected
    if most of its frames are, trusted if all are, and otherwise referred.
    """
    volume: list[Row] = []
    for row in rows:
        # Arrays all have one name, so a first frame also starts a volume.
        restarts = row["frame"] == 0 and row["decision"] != "error"
        if volume and (restarts or row["path"] != volume[0]["path"]):
            yield _summarise(volume, classes)
            volume = []
        volume.append(row)
    if volume:
        yield _summarise(volume, classes)


def _summarise(rows: list[Row], classes: Sequence[str]) -> dict[str, Any]:
    read = [row for row in rows if row["decision"] != "error"]
    labelled = [row for row in read if row["decision"] != "reject"]
    behind = {name: [row["frame"] for row in labelled if row["label"] == name] for name in classes}
    findings = [name for name in classes if behind[name]]
    possible = {name for row in labelled for name in (row["prediction_set"] or "").split("|")}
    decision, reason = _decide(rows)
    return {
        "path": rows[0]["path"],
        "frames": len(read),
        "findings": "|".join(findings),
        "finding_frames": "|".join(f"{name}: {ranges(behind[name])}" for name in findings),
        "not_excluded": "|".join(c for c in classes if c in possible and c not in findings),
        "doubtful_share": round(sum(row["decision"] != "trust" for row in rows) / len(rows), 4),
        "doubtful_frames": ranges([row["frame"] for row in read if row["decision"] != "trust"]),
        "decision": decision,
        "reason": reason,
    }


def _decide(rows: list[Row]) -> tuple[str, str]:
    decisions = [row["decision"] for row in rows]
    if "error" in decisions:  # the frames that were not read may hold anything
        return "error", rows[decisions.index("error")]["reason"]
    if len(rows) == 1:
        return decisions[0], rows[0]["reason"]
    rejected, referred = decisions.count("reject"), decisions.count("refer")
    if rejected > len(rows) / 2:
        return "reject", f"{rejected} of {len(rows)} frames are rejected"
    if rejected or referred:
        return "refer", f"of {len(rows)} frames, {referred} referred and {rejected} rejected"
    return "trust", f"all {len(rows)} frames are trusted"


def ranges(frames: list[int]) -> str:
    """Write 3, 4, 5, 9 as "3-5 9"."""
    runs = groupby(enumerate(frames), lambda item: item[1] - item[0])
    spans = ([frame for _, frame in run] for _, run in runs)
    return " ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
