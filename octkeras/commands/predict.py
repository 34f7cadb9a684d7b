"""A verdict for each scan."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from octkeras.commands.inputs import existing, protect_earlier
from octkeras.contract import OctkerasError
from octkeras.data.writing import write_csv, write_rows
from octkeras.deploy.predictor import By, Sources, load
from octkeras.deploy.rows import Row
from octkeras.runs.outputs import output_file


@dataclass(frozen=True)
class Tally:
    """How many rows had each decision, and the first of those that were errors."""

    out: str | os.PathLike[str] | None
    decisions: Mapping[str, int]
    first_errors: tuple[str, ...]
    passed_over: int = 0

    def summary(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.decisions.items())
        passed = f" Passed over {self.passed_over:,} that hold no B-scan." * bool(self.passed_over)
        where = f" Wrote {self.out}." if self.out else ""
        total = sum(self.decisions.values())
        line = f"{total:,} row{'s' * (total != 1)}: {counts}.{passed}{where}"
        return "\n".join([*self.first_errors, line if total else f"No scan was found.{passed}"])


def predict(
    model: str | os.PathLike[str],
    scans: Sources,
    out: str | os.PathLike[str] | None = None,
    *,
    by: By = "scan",
) -> Tally:
    """Write a row for each B-scan, eye or file. Bad files get `error` rows.

    For a table in memory, use `octkeras.load(model).predict(scans)`.

    Args:
        scans: Files, folders or arrays, or a CSV of `path` with any of `patient`, `eye`,
            `visit` and `series`.
        out: A `.csv` or `.json` file. Without it, CSV goes to standard output.
    """
    if out is not None:
        if Path(out).suffix.lower() not in (".csv", ".json"):
            raise OctkerasError(f"Cannot write {out}: the name must end in .csv or .json.")
        scans = existing(scans, out)
    predictor = load(model)
    decisions = Counter(dict.fromkeys(("trust", "refer", "reject", "error"), 0))
    errors, passed_over = list[str](), list[str]()

    def counted() -> Iterator[Row]:
        hidden = True if out is None and sys.stdout.isatty() else None
        verdicts = tqdm(
            predictor.verdicts(scans, passed_over, sort=by == "eye"),
            unit=" scans",
            leave=False,
            disable=hidden,
        )
        for row in predictor.summed(verdicts, by):
            decisions[row["decision"]] += 1
            if row["decision"] == "error" and len(errors) < 5:
                errors.append(f"{row.get('path') or row['first_path']}: {row['reason']}")
            yield row

    if out is None:
        write_csv(sys.stdout, counted(), predictor.columns(by))
    else:
        with output_file(out) as partial:
            write_rows(partial, counted(), predictor.columns(by))
            if decisions["error"] == decisions.total():
                protect_earlier(out, " ".join(["No scan could be read.", *errors[:1]]))
    return Tally(out, dict(decisions), tuple(errors), len(passed_over))
