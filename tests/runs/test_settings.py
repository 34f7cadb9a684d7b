import pytest

from octkeras.contract import OctkerasError
from octkeras.runs.settings import Settings


def test_text_from_the_command_line_becomes_typed_values():
    found = Settings.of("hybrid", epochs="3", xla="False", weights="None", always_refer="CNV,DME")
    assert (found.epochs, found.xla, found.weights) == (3, False, None)
    assert found.always_refer == ("CNV", "DME")
    assert found.gamma == 1.36


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epoch": 3}, "Did you mean epochs"),
        ({"epochs": "2.5"}, "epochs must be a whole number from 0, not '2.5'"),
        ({"coverage": 99}, "between 0 and 1, such as 0.95, not 99"),
        ({"coverage": "nan"}, "coverage must be"),
        ({"split_by": "eye"}, "one of patient, image, not 'eye'"),
        ({"class_weights": "maybe"}, "true or false"),
    ],
)
def test_a_bad_setting_names_what_is_allowed(changes, message):
    with pytest.raises(OctkerasError, match=message):
        Settings.of("davisnet", **changes)
