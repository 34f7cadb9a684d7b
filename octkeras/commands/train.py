"""From labelled scans to a calibrated run."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from octkeras.commands.outcome import (
    Outcome,
    agreement_line,
    calibration_line,
    unreadable,
    wide_sets,
)
from octkeras.contract import Metadata, OctkerasError
from octkeras.data.listing import list_dataset
from octkeras.data.loading import load_scans
from octkeras.deploy.predictor import open_files
from octkeras.evaluation.report import summary_lines
from octkeras.evaluation.run_report import Request, report_on
from octkeras.runs.folder import write_records
from octkeras.runs.model_files import resolve
from octkeras.runs.settings import Settings
from octkeras.runs.workspace import check_free, staged, workspace
from octkeras.splits.calibration import meet_rules
from octkeras.splits.overlap import keep_fitted_in_train
from octkeras.splits.partition import by_role, split_dataset
from octkeras.training import hardware
from octkeras.training.fit import fit_network
from octkeras.training.resume import claim
from octkeras.training.save_run import finish

log = logging.getLogger(__name__)
EXPLAINED_PER_CLASS = 4


def train(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    recipe: str = "davisnet",
    overwrite: bool = False,
    **changes: object,
) -> Outcome:
    """Split by patient, fit, calibrate, export, and report on the test patients.

    A run that was stopped goes on from its last epoch when it is called again.

    Args:
        data: Class folders, with or without splits above them, or a CSV file.
        out: The run folder to make.
        recipe: "davisnet", "hybrid", "compact" or "baseline".
        overwrite: Replace a run at `out`, once the new one is whole.
        **changes: Fields of `Settings` that differ from the recipe's, such as `epochs=10`.
    """
    settings = Settings.of(recipe, **changes)
    if hardware.is_chief():
        check_free(out, overwrite=overwrite)
    parent = resolve(settings.start_from) if settings.start_from else None
    size = (settings.size, settings.size)
    listed = list_dataset(data)
    loaded = load_scans(listed, size, settings.enhancement)
    split = split_dataset(loaded.table, **settings.shares())
    table, moved = keep_fitted_in_train(split.table, parent, data)
    classes = _classes(table["label"][table["split"] != "test"].tolist(), data)
    table = meet_rules(
        table,
        settings,
        classes,
        source=f"the calibration split of {data}",
    )
    notes = [*split.notes, *moved]
    for line in [*unreadable(loaded.errors), *notes, _sizes(table, settings)]:
        log.info(line)

    roles = by_role(loaded.pixels, table, classes)
    metadata = Metadata(
        classes,
        size,
        settings.enhancement,
        settings.recipe,
        mc_samples=settings.mc_samples,
        split_by=settings.split_by,
    )
    if not hardware.is_chief():
        fit_network(roles["train"], roles["validation"], settings, workspace(out))
        return Outcome(path=Path(out), metadata=metadata, lines=["The chief writes the run."])

    with staged(out, overwrite=overwrite, resumes=True) as folder:
        fitting = table[table["split"].isin(["train", "validation"])]
        claim(folder, settings, fitting, restart=overwrite)
        network, history = fit_network(roles["train"], roles["validation"], settings, folder)
        log.info("Calibrating and exporting.")
        fitted = finish(network, history, metadata, roles, settings, folder)
        write_records(folder, settings, data, listed, table, parent.run if parent else None)

        files, test, metrics = resolve(folder), table[table["split"] == "test"], {}
        predictor = open_files(files)
        advice = [
            *agreement_line(fitted.agreement),
            *wide_sets(fitted.prospects, predictor.metadata, table, out),
        ]
        if len(test):
            log.info("Writing the report.")
            request = Request(
                title=f"{Path(out).name} on its test {settings.split_by}s",
                per_class=EXPLAINED_PER_CLASS,
                notes=[*notes, *advice, *unreadable(loaded.errors)],
            )
            metrics = report_on(files, predictor, test, loaded.pixels, request, folder)
    lines = [
        calibration_line(predictor.metadata),
        *(summary_lines(metrics) if metrics else advice),
        f"Wrote {out}" + (f"; read {Path(out, 'report.html')}." if metrics else "."),
    ]
    return Outcome(
        path=Path(out),
        metadata=predictor.metadata,
        metrics=metrics,
        errors=loaded.errors,
        lines=lines,
    )


def _classes(labels: Sequence[str], data: object) -> tuple[str, ...]:
    classes = tuple(sorted(set(labels)))
    if len(classes) < 2:
        raise OctkerasError(f"{data} has only the class {classes[0]}. A classifier needs two.")
    if joined := [name for name in classes if "|" in name]:
        raise OctkerasError(f"Rename the class {joined[0]}: '|' separates a set's classes.")
    return classes


def _sizes(table: pd.DataFrame, settings: Settings) -> str:
    order = [
        s
        for s in ("train", "validation", "calibration", "risk", "test")
        if s in set(table["split"])
    ]
    groups = table.groupby("split")["patient"]
    scans, patients = groups.size(), groups.nunique()
    parts = [f"{name} {scans[name]:,} ({patients[name]:,})" for name in order]
    return f"Scans ({settings.split_by}s): {', '.join(parts)}."
