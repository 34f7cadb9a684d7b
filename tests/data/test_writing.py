import csv
import errno
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from octkeras.contract import OctkerasError
from octkeras.data.writing import atomic_path, read_rows, write_rows


def test_text_that_a_spreadsheet_would_run_stays_text(tmp_path):
    cells = ["=1+1", "+a", "-a.png", "@SUM(A1)", " =a", "\ta", "a=b", -1.5]
    write_rows(tmp_path / "a.csv", ({"x": cell} for cell in cells), ["x"])
    with (tmp_path / "a.csv").open() as stream:
        written = [row["x"] for row in csv.DictReader(stream)]
    assert written == ["'=1+1", "'+a", "'-a.png", "'@SUM(A1)", "' =a", "'\ta", "a=b", "-1.5"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.fixed_dictionaries({"=x": st.text("'=-\t\r\n ,\"0é\udcff", max_size=5)})))
def test_reading_undoes_writing(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_rows(path, rows, ["=x"])
    assert read_rows(path) == rows


def test_json_holds_plain_values(tmp_path):
    row = {"a": "=1", "b": None, "c": np.float32(0.1), "d": np.int64(3), "e": float("nan")}
    write_rows(tmp_path / "new/a.JSON", [row], "abcde")
    written = json.loads((tmp_path / "new/a.JSON").read_text())
    assert written == [{"a": "=1", "b": None, "c": 0.1, "d": 3, "e": None}]


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path):
    def rows():
        yield {"x": 1}
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(OctkerasError, match=r"a\.csv: No space left"):
        write_rows(tmp_path / "a.csv", rows(), ["x"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_atomic_file_has_the_suffix_and_the_permissions_of_any_other(tmp_path):
    with atomic_path(tmp_path / "a.keras") as partial:
        assert partial.suffix == ".keras"
        partial.touch()
    (tmp_path / "plain").touch()
    assert (tmp_path / "a.keras").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(OctkerasError, match=r"\.csv or \.json"):
        write_rows(tmp_path / "a.xlsx", [], ["x"])
