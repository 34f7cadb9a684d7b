"""Fit a model's temperature and thresholds to new data."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from octkeras.commands.outcome import (
    Outcome,
    agreement_line,
    calibration_line,
    wide_sets,
)
from octkeras.contract import OctkerasError, Precision
from octkeras.data.listing import list_dataset, match_classes
from octkeras.data.loading import load_scans
from octkeras.deploy.calibration import fit_in_precision, own_trunk
from octkeras.deploy.export import write_onnx
from octkeras.reliability.half_weights import save_verdict
from octkeras.reliability.verdict import assemble, load_verdict, parts
from octkeras.runs.folder import BOOSTER, HISTORY, KERAS, ONNX, write_records
from octkeras.runs.model_files import resolve
from octkeras.runs.settings import Settings
from octkeras.runs.workspace import check_free, staged
from octkeras.splits.calibration import deal_new_patients, meet_rules
from octkeras.splits.overlap import unseen
from octkeras.splits.partition import SplitBy, by_role, with_patients


def calibrate(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    coverage: float | None = None,
    class_conditional: bool | None = None,
    max_risk: float | None = None,
    always_refer: Sequence[str] | None = None,
    precision: Precision | None = None,
    refit_rejection: bool = False,
    split_by: SplitBy = "patient",
    overwrite: bool = False,
) -> Outcome:
    """Make a new run whose temperature and thresholds come from `data`. The weights stay.

    Scans and patients that the model was fitted on are left out, as is a given test split.

    Args:
        coverage, class_conditional, always_refer, precision: None keeps the model's own.
        max_risk: Certify, with 95% confidence, at most this error among trusted scans. A model's
            earlier certificate does not carry over.
        refit_rejection: Make these scans the familiar ones, in place of the training scans.
        split_by: "image" lets one patient fit both temperature and thresholds.
    """
    check_free(out, overwrite=overwrite)
    files = resolve(model)
    trunk, tail = parts(load_verdict(files.require_keras("Calibration")))
    before, classes = tail.metadata, tail.metadata.classes
    kept = {
        "coverage": (coverage, before.fitted.coverage),
        "class_conditional": (class_conditional, before.fitted.class_conditional),
        "always_refer": (always_refer, before.fitted.always_refer),
        "precision": (precision, before.precision),
    }
    settings = (files.run.settings if files.run else Settings()).replace(
        **{name: old if new is None else new for name, (new, old) in kept.items()},
        max_risk=max_risk,
        max_spread=before.fitted.spread_threshold,
        split_by=split_by,
    )

    listed = list_dataset(data)
    if (is_test := listed["split"] == "test").all():
        raise OctkerasError(f"Every scan of {data} is marked as test, and those never calibrate.")
    loaded = load_scans(listed, before.size, before.enhancement)
    table, notes = unseen(loaded.table, files, data)
    test = loaded.table[loaded.table["split"] == "test"]
    table = table[~table["patient"].isin(set(test["patient"]) - {""})]
    table = table[~table["copy_group"].isin(test["copy_group"])]
    if is_test.any():
        notes.append(f"Left out the {is_test.sum():,} scans of the test split, and its patients.")
    table = with_patients(table, settings.split_by)
    table = table.assign(label=match_classes(table["label"], classes))
    _check_classes(set(table["label"]), classes, data)
    table = deal_new_patients(table, settings, refit_rejection=refit_rejection, seed=settings.seed)
    table = meet_rules(
        table,
        settings,
        classes,
        source=f"{data}, less those who fit the temperature,",
    )
    roles = by_role(loaded.pixels, table, classes)
    if refit_rejection and not roles["train"].counts().all():
        raise OctkerasError(f"{data} has too few patients of some class to refit rejection.")

    with staged(out, overwrite=overwrite) as folder:
        if settings.split_by == "image":
            tail.metadata = replace(before, split_by="image")
        own = own_trunk(files, trunk, tail)
        fitted = fit_in_precision(trunk, tail, settings.precision, roles, settings, fitted_on=own)
        write_onnx(trunk, tail, fitted.trunk, folder / ONNX, roles["validation"])
        save_verdict(assemble(trunk, tail), folder / KERAS, half=settings.half_weights)
        write_records(folder, settings, data, listed, table, files.run)
        for name in (BOOSTER, HISTORY):
            if files.run and (source := files.run.file(name)):
                shutil.copyfile(source, folder / name)
    lines = [
        *notes,
        calibration_line(tail.metadata),
        *agreement_line(fitted.agreement),
        *wide_sets(fitted.prospects, tail.metadata, table, out),
        "Rejection was fitted to these scans." if refit_rejection else "Rejection is as it was.",
        f"Wrote {out}.",
    ]
    return Outcome(path=Path(out), metadata=tail.metadata, errors=loaded.errors, lines=lines)


def _check_classes(found: set[str], classes: Sequence[str], data: object) -> None:
    if unknown := sorted(found - set(classes)):
        raise OctkerasError(
            f"{data} has the class {', '.join(unknown)}, but the model knows only "
            f"{', '.join(classes)}. Leave it out, or train on it with the setting start_from."
        )
    if missing := [name for name in classes if name not in found]:
        raise OctkerasError(
            f"Calibration needs every class, and {data} has no new patient with "
            f"{', '.join(missing)}. Add some."
        )
