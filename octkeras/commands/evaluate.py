"""The evidence on whether a model can be trusted on a data set."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from octkeras.commands.outcome import Outcome, unreadable
from octkeras.contract import OctkerasError
from octkeras.data.examples import allowed_classes
from octkeras.data.listing import list_dataset, match_classes
from octkeras.data.loading import LoadedScans, load_unless_of_eyes
from octkeras.data.scans import ScanError
from octkeras.deploy.predictor import Predictor, open_files
from octkeras.deploy.rows import Row
from octkeras.deploy.sessions import Outputs
from octkeras.evaluation.eyes import judge_eyes, write_eye_report
from octkeras.evaluation.measure import Metrics
from octkeras.evaluation.report import summary_lines
from octkeras.evaluation.run_report import Request, report_on
from octkeras.runs.folder import PATIENTS, REPORT
from octkeras.runs.model_files import ModelFiles, resolve
from octkeras.runs.outputs import output_folder
from octkeras.splits.overlap import Overlap, unseen


def evaluate(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    ood: str | os.PathLike[str] | None = None,
    score_cam: bool = False,
    faithfulness: int = 10,
    by: Literal["scan", "eye"] | None = None,
) -> Outcome:
    """Write `report.html`, `metrics.json` and `scans.csv` in the folder `out`.

    Scans and patients that a run was fitted on are left out. Of a data set with a test split,
    that split alone is used.

    Args:
        ood: A folder of images that ought to be rejected.
        score_cam: Add Grad-CAM, Grad-CAM++ and Score-CAM to the model's own heatmap. They need
            TensorFlow, and the last a forward pass for each channel of each scan.
        faithfulness: On how many scans of each class explanations are scored. The paper's is 50.
        by: What the labels are of. By default eyes, if any is on a volume or an export's folder.
    """
    if faithfulness < 0:
        raise OctkerasError(f"faithfulness is a number of scans, and cannot be {faithfulness}.")
    files = resolve(model)
    request = Request(
        title=f"{Path(files.name).name} on {Path(data).resolve().name}",
        per_class=faithfulness,
        score_cam=score_cam,
    )
    with output_folder(out, "evaluate", REPORT) as folder:
        predictor, listed, notes = open_files(files), list_dataset(data), []
        if 0 < (is_test := listed["split"] == "test").sum() < len(listed):
            listed = listed[is_test]
            notes.append(f"{data} has splits, so only its {len(listed):,} test scans were used.")
        if loaded := load_unless_of_eyes(listed, predictor.metadata, by):
            request = replace(request, notes=notes)
            metrics, errors = _report(files, predictor, data, loaded, ood, request, folder)
            lines = summary_lines(metrics)
        elif ood is not None:
            raise OctkerasError("`ood` goes with labels on scans, and these are on eyes.")
        else:
            judged = judge_eyes(predictor, listed)
            frames, overlap = unseen(judged.frames, files, data)
            notes += [*_overlap_notes(overlap, files), *unreadable(errors := judged.errors)]
            report = (predictor.metadata, request.title, notes, folder)
            metrics, lines = write_eye_report(judged.keeping(frames), *report)
    lines = [*lines, f"Read {Path(out, 'report.html')}."]
    return Outcome(
        path=Path(out), metadata=predictor.metadata, metrics=metrics, errors=errors, lines=lines
    )


def _overlap_notes(overlap: Overlap, files: ModelFiles) -> list[str]:
    left_out = overlap.notes
    if not (overlap.checked and files.run and files.run.file(PATIENTS)):
        left_out.append(
            "Patient overlap with the training data could not be checked. If there is any, every "
            "figure is too good."
        )
    return left_out


def _report(
    files: ModelFiles,
    predictor: Predictor,
    data: str | os.PathLike[str],
    loaded: LoadedScans,
    ood: str | os.PathLike[str] | None,
    request: Request,
    folder: Path,
) -> tuple[Metrics, list[ScanError]]:
    metadata, notes = predictor.metadata, [*request.notes]
    table, overlap = unseen(loaded.table, files, data)
    left_out = _overlap_notes(overlap, files)
    table = table.assign(label=match_classes(table["label"], metadata.classes))
    if not allowed_classes(table["label"], metadata.classes).any():
        notes.append(
            f"No class of these scans is one of the model's: {', '.join(metadata.classes)}."
        )
    if (unknown := table["patient"] == "").any():
        alone = "scan " + table["copy_group"].astype(str)
        table = table.assign(patient=table["patient"].mask(unknown, alone))
        notes.append(
            f"No patient can be told for {unknown.sum():,} scans. Each counts as a patient of its "
            "own, so the intervals may be too narrow."
        )
    if table["chosen"].any():
        notes.append("Some of these scans were chosen for being hard, so they are no fair sample.")
    outputs, rows, ood_errors = _on_foreign(predictor, ood) if ood is not None else (None, [], [])
    errors = [*loaded.errors, *ood_errors]
    notes = [*left_out, *notes, *unreadable(errors)]
    request = replace(request, ood=outputs, ood_rows=rows, notes=notes, errors=loaded.errors)
    return report_on(files, predictor, table, loaded.pixels, request, folder), errors


def _on_foreign(
    predictor: Predictor, folder: str | os.PathLike[str]
) -> tuple[Outputs, list[Row], list[ScanError]]:
    found, rows, errors = [], [], []
    for verdict in predictor.verdicts(folder):
        if verdict.outputs is None:
            errors.append(ScanError(verdict.row["path"], verdict.row["reason"]))
        else:
            found.append(verdict.outputs)
            rows.append(verdict.row)
    if not found:
        raise OctkerasError(f"`ood` gave no readable image. {errors[0]}")
    return {name: np.stack([one[name] for one in found]) for name in found[0]}, rows, errors
