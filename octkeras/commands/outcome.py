"""What commands give back."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from octkeras.contract import Metadata
from octkeras.data.scans import ScanError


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
        """A few lines for a person, which end with the next command."""
        return "\n".join([*unreadable(self.errors), *self.lines])


def unreadable(errors: Sequence[ScanError], most: int = 5) -> list[str]:
    lines = [f"Left out {error}" for error in errors[:most]]
    return lines + [f"Left out {len(errors) - most:,} more such files."] * (len(errors) > most)


def next_command(*words: object) -> str:
    return f"Next: octkeras {shlex.join(map(str, words))}"


def calibration_line(metadata: Metadata) -> str:
    fitted = metadata.fitted
    risk = f"; error among trusted scans certified at {fitted.max_risk or 0:.1%} or less"
    return (
        f"Calibrated on {fitted.scans:,} scans of {fitted.patients:,} {metadata.split_by}s: "
        f"temperature {fitted.temperature:.2f}, {fitted.coverage * 100:g}% coverage"
        f"{' in each class' if fitted.class_conditional else ''}{risk if fitted.max_risk else ''}."
    )
