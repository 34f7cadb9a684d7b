import pytest

from octkeras.data.volumes import VOLUME_COLUMNS, by_volume

CLASSES = ("dry", "healthy", "wet")
FRAMES = {  # label, prediction set, decision
    ".": ("healthy", "healthy", "trust"),
    "W": ("wet", "wet", "trust"),
    "?": ("healthy", "dry|healthy", "refer"),
    "x": (None, "wet", "reject"),
    "!": (None, None, "error"),
}


def rows(pattern, path="eye.dcm"):
    for frame, (label, members, decision) in enumerate(map(FRAMES.get, pattern)):
        yield {
            "path": path,
            "frame": None if decision == "error" else frame,
            "label": label,
            "prediction_set": members,
            "decision": decision,
            "reason": f"why {decision}",
        }


def test_a_volume_gives_its_findings_their_frames_and_its_doubts():
    (volume,) = by_volume(rows("..WW.?xW"), CLASSES)
    assert tuple(volume) == VOLUME_COLUMNS
    assert volume["findings"] == "healthy|wet"
    assert volume["finding_frames"] == "healthy: 0-1 4-5|wet: 2-3 7"
    assert volume["not_excluded"] == "dry"
    assert (volume["doubtful_share"], volume["doubtful_frames"]) == (0.25, "5-6")


@pytest.mark.parametrize("rest", ["." * 127, "x" * 127])
def test_one_diseased_frame_is_never_outvoted(rest):
    (volume,) = by_volume(rows(rest + "W"), CLASSES)
    assert volume["finding_frames"].endswith("wet: 127")


@pytest.mark.parametrize(
    ("pattern", "decision"),
    [("..W", "trust"), ("..?", "refer"), ("..xx", "refer"), ("..xxx", "reject"), ("..!", "error")],
)
def test_a_volume_is_rejected_only_if_most_frames_are(pattern, decision):
    assert [volume["decision"] for volume in by_volume(rows(pattern), CLASSES)] == [decision]


def test_volumes_part_at_a_new_path_or_a_first_frame():
    stream = [*rows("..", "array"), *rows("W..", "array"), *rows("!", "broken.png")]
    assert [volume["frames"] for volume in by_volume(stream, CLASSES)] == [2, 3, 0]
