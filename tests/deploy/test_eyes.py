"""A frame is a letter: upper case is trusted, and lower case referred."""

from dataclasses import replace

import pytest

from octkeras.contract import EyeRule, Metadata, Reason
from octkeras.deploy.eyes import by_eye

METADATA = Metadata(("CNV", "DRUSEN", "NORMAL"), (8, 8))
LABELS = {"c": "CNV", "d": "DRUSEN", "n": "NORMAL", "o": "NORMAL"}


def frames(letters, series="1"):
    for index, letter in enumerate(letters):
        label, sure = LABELS.get(letter.lower()), 0.99 if letter.isupper() else 0.6
        yield {
            **dict.fromkeys(("patient", "eye", "visit", "note", "case")),
            **{"series": series, "path": "p", "frame": index, "slice": index, "familiar": True},
            "label": label,
            "confidence": sure,
            "p_NORMAL": sure if label == "NORMAL" else 1 - sure,
            "decision": {"x": "reject", "!": "error"}.get(
                letter, "trust" if letter.isupper() else "refer"
            ),
            "reason": "why",
            "reason_code": Reason.OTHER_DISEASE if letter == "o" else 0,
        }


@pytest.mark.parametrize(
    ("letters", "label", "decision", "first"),
    [
        ("NNNnNNNdNN", "NORMAL", "trust", 7),  # doubtful frames that stand alone are noise
        ("NNNNCNNNNN", "NORMAL", "refer", 4),  # one clear frame refers, but does not label
        ("NNNNCCNNNN", "CNV", "trust", 4),
        ("NNNNcCNNNN", "CNV", "refer", 5),
        ("DDDDDDDCCD", "CNV", "trust", 7),  # urgency, not the majority
        ("DDDDCDDDDD", "DRUSEN", "refer", 4),
        ("DDDDccDDDD", "DRUSEN", "refer", 4),
        ("NNNoooNNNN", "NORMAL", "refer", 4),
        ("NNN!NNNNNN", "NORMAL", "refer", 3),
        ("nNnNnNnNnn", "NORMAL", "refer", 8),
        ("xxxxxxNNNN", None, "reject", 3),
        ("!!", None, "error", 0),
        ("C", "CNV", "trust", 0),
    ],
)
def test_the_eyes_verdict(letters, label, decision, first):
    [eye] = by_eye(frames(letters), METADATA)
    assert (eye["label"], eye["decision"], eye["first_slice"]) == (label, decision, first)


def test_the_model_stores_the_order_of_urgency():
    [eye] = by_eye(frames("CCNDD"), replace(METADATA, eyes=EyeRule(urgency=("DRUSEN", "CNV"))))
    assert (eye["label"], eye["findings"]) == ("DRUSEN", "DRUSEN: 3-4|CNV: 0-1")


def test_an_eyes_series_add_up_but_are_not_neighbours():
    [eye] = by_eye([*frames("NNC"), *frames("CNN", series="2")], METADATA)
    assert (eye["label"], eye["decision"], eye["series"]) == ("NORMAL", "refer", "1|2")
