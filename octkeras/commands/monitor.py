"""Whether a model suits some unlabelled scans, and which of them to label."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from octkeras.commands.inputs import existing
from octkeras.commands.outcome import unreadable
from octkeras.contract import OctkerasError
from octkeras.data.exports import Sources
from octkeras.data.scans import ScanError
from octkeras.data.writing import write_rows
from octkeras.deploy.predictor import load
from octkeras.evaluation.formatting import counted, percent
from octkeras.evaluation.page import render, write_text
from octkeras.evaluation.survey import TO_LABEL, Comparison, compare, survey, to_label
from octkeras.runs.outputs import output_folder

PAGE, LABELS = "index.html", "to-label.csv"


@dataclass(frozen=True)
class Monitoring:
    """`drifted` says that the scans are unlike every source that calibrated the model."""

    path: Path
    drifted: bool
    comparison: Comparison
    errors: Sequence[ScanError]
    lines: Sequence[str]

    def summary(self) -> str:
        return "\n".join([*unreadable(self.errors), *self.lines])


def monitor(
    model: str | os.PathLike[str], scans: Sources, out: str | os.PathLike[str], *, label: int = 100
) -> Monitoring:
    """Write `index.html` and `to-label.csv` in the folder `out`. It needs no labels.

    Args:
        scans: As `predict` takes them.
        label: How many scans to list for labelling.
    """
    if label < 1:
        raise OctkerasError(f"label is a number of scans, and cannot be {label}.")
    predictor = load(model)
    metadata = predictor.metadata
    with output_folder(out, "monitor", (PAGE, LABELS)) as folder:
        table, errors = survey(predictor, existing(scans, Path(out, PAGE)))
        whole, listed = compare(table, metadata), to_label(table, label)
        write_rows(folder / LABELS, listed[list(TO_LABEL)].to_dict("records"), TO_LABEL)
        action = (
            "finetune {} {} --out runs/clinic" if whole.drifted else "evaluate {} {} --out report"
        )
        step = "octkeras " + action.format(
            *(shlex.quote(str(it)) for it in (model, Path(out, LABELS)))
        )
        stored = metadata.fitted.sources or {}
        nearest = stored[next(iter(whole.sources))] if stored else None
        lines = list(_findings(whole, nearest and nearest["decisions"]))
        page = render(
            "monitor.html",
            title=f"{Path(model).name} on {counted(len(table), 'unlabelled scan')}",
            lines=lines,
            whole=whole,
            stored=stored,
            classes=metadata.classes,
            mix=table["called"].value_counts(normalize=True).to_dict(),
            groups={
                column: {name: compare(rows, metadata) for name, rows in table.groupby(column)}
                for column in ("month", "device")
                if (table[column] != "").any()
            },
            selections=listed["selection"].value_counts().to_dict(),
            without_ids=int((table["patient"] == "").sum()),
            step=step,
            errors=unreadable(errors, most=20),
            galleries=(),
        )
        write_text(folder / PAGE, page)
    lines += [f"Read {Path(out, PAGE)}. Fill in the labels of {Path(out, LABELS)}, then: {step}"]
    return Monitoring(Path(out), whole.drifted, whole, errors, lines)


def _findings(whole: Comparison, expected: Sequence[float] | None) -> Iterator[str]:
    if whole.drifted:
        yield "Drift: these scans are unlike those that calibrated the model. No guarantee holds."
    else:
        yield "No drift was found: these scans are like those that calibrated the model."
    if whole.patients < 20:
        yield f"With {counted(whole.patients, 'patient')}, only a large difference would show."
    for name, shifts in whole.sources.items() if whole.drifted else ():
        changes = [f"{it.trait} {it.ratio:.2f} times" for it in shifts if it.is_drift]
        yield f"Against {name or 'the calibration scans'}: {', '.join(changes)}."
    shares = "{} trusted, {} referred and {} rejected"
    found = shares.format(*map(percent, whole.decisions))
    usual = f"; expected {shares.format(*map(percent, expected))}" if expected else ""
    yield f"Of {counted(whole.scans, 'scan')}, {found}{usual}."
