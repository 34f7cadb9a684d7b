import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_rows_are_well_formed_and_outlive_a_failed_feature(run):
    # An ONNX file predicts, but has no Keras weights to export.
    options = ["--model", run / "model.onnx", "--scans", "24", "--rounds", "1"]
    command = [sys.executable, "-m", "benchmarks", "export", "startup", "audit", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)

    header, _, failed, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines()
    )
    assert done.returncode == 1
    assert failed[0] == "export"
    assert failed[-1].startswith("FAILED")
    rows = [dict(zip(header, row, strict=True)) for row in rows]
    assert {(row["Feature"], row["Interface"], row["Input"]) for row in rows} >= {
        ("startup: predict", "CLI", "1 JPEG"),
        ("audit", "Python", "1 JPEG"),
        ("audit", "CLI", "24 JPEGs"),
    }
    assert any("DICOM" in row["Input"] for row in rows)
    for row in rows:
        assert re.fullmatch(r"[\d,.]+ m?s", row["Time"]), done.stderr
        assert int(row["Peak MB"].replace(",", "")) > 0
        assert re.fullmatch(r".+: [\d,.]+ m?s, [\d,]+ MB", row["Compared with"])
        assert re.fullmatch(r"[\d,.]+x (as fast|the time)", row["Ratio"])
        assert re.fullmatch(r"([\d.]+ or (more|less): (met|MISSED))?", row["Target"])
