"""What commands give back."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octkeras.contract import Metadata
from octkeras.data.scans import ScanError
from octkeras.evaluation.guarantees import caveats, certificate

if TYPE_CHECKING:
    import pandas as pd

    from octkeras.reliability.thresholds import Prospects


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What a command made.

    Attributes:
        path: The file or folder that it wrote.
        metadata: The model's classes and thresholds.
        metrics: What `metrics.json` holds, if a report was written.
        errors: The files that could not be read, and were left out.
    """

    path: Path
    metadata: Metadata
    metrics: Mapping[str, Any] = field(default_factory=dict, repr=False)
    errors: Sequence[ScanError] = ()
    lines: Sequence[str] = field(default=(), repr=False)

    def summary(self) -> str:
        """A few lines for a person."""
        return "\n".join([*unreadable(self.errors), *self.lines])


def unreadable(errors: Sequence[ScanError], most: int = 5) -> list[str]:
    lines = [f"Left out {error}" for error in errors[:most]]
    return lines + [f"Left out {len(errors) - most:,} more such files."] * (len(errors) > most)


def calibration_line(metadata: Metadata) -> str:
    fitted = metadata.fitted
    patients = f" of {fitted.patients:,} patients" if metadata.split_by == "patient" else ""
    line = (
        f"Calibrated on {fitted.scans:,} scans{patients}: "
        f"temperature {fitted.temperature:.2f}, {fitted.coverage * 100:g}% coverage"
        f"{' in each class' if fitted.class_conditional else ''}."
    )
    return " ".join([line, *certificate(metadata), *caveats(metadata)])


def agreement_line(agreement: float | None) -> list[str]:
    if agreement is None:
        return []
    advice = " That is under 98%: consider a higher precision." * (agreement < 0.98)
    return [f"{agreement:.1%} of validation scans have the same label as in fp32.{advice}"]


def wide_sets(
    prospects: Prospects | None, metadata: Metadata, table: pd.DataFrame, run: object
) -> list[str]:
    """Say so if the coverage leaves under half as many scans trusted as a lower one would.

    A high coverage rests on the few hardest calibration scans, so one wrong label can cause this.
    """
    if prospects is None:
        return []
    trusted, coverage = prospects.trusted, metadata.fitted.coverage
    better = [level for level, share in trusted.items() if share > 2 * trusted[coverage] + 0.1]
    if not better:
        return []
    hardest = table.loc[prospects.hardest]
    names = ", ".join(f"{Path(row.path).name} ({row.label})" for row in hardest.itertuples())
    level = max(c for c in better if trusted[c] >= 0.8 * max(map(trusted.__getitem__, better)))
    return [
        f"At {coverage * 100:g}% coverage only {trusted[coverage]:.0%} of calibration scans are "
        f"trusted, because the sets must be wide enough for the hardest: check the labels of "
        f"{names}. At {level * 100:g}% coverage, {trusted[level]:.0%} would be: "
        f"octkeras export {shlex.quote(str(run))} --coverage {level} --out model.onnx"
    ]
