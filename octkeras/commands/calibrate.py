"""Fit a model's temperature and thresholds to new data."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import onnx
import pandas as pd

from octkeras.commands.outcome import (
    Outcome,
    agreement_line,
    calibration_line,
    wide_sets,
)
from octkeras.contract import EyeRule, OctkerasError, Precision
from octkeras.data.listing import list_dataset, match_classes
from octkeras.data.loading import load_unless_of_eyes
from octkeras.deploy.predictor import Predictor, open_files
from octkeras.deploy.thresholds import has_named_thresholds, refit, write_with
from octkeras.evaluation.eyes import fit_eye_rule, guarantee, judge_eyes
from octkeras.reliability.thresholds import Prospects
from octkeras.runs.folder import BOOSTER, HISTORY, write_records
from octkeras.runs.model_files import ModelFiles, resolve, settings_of
from octkeras.runs.settings import Rules, Settings
from octkeras.runs.workspace import check_free, staged
from octkeras.splits.calibration import deal_new_patients, meet_rules
from octkeras.splits.overlap import new_patients, require_known_overlap
from octkeras.splits.partition import SplitBy, by_role, classes_of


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
    spare_classes: Sequence[str] = (),
    split_by: SplitBy = "patient",
    by: Literal["scan", "eye"] | None = None,
    overwrite: bool = False,
) -> Outcome:
    """Make a new run whose temperature and thresholds come from `data`. The weights stay.

    Scans and patients that the model was fitted on are left out, as is a given test split.

    Args:
        coverage, class_conditional, always_refer, precision: None keeps the model's own. A
            coverage that was chosen from the number of patients is chosen anew.
        max_risk: Certify, with 95% confidence, at most this error among trusted scans. A model's
            earlier certificate does not carry over.
        refit_rejection: Make these scans the familiar ones, in place of the training scans.
        spare_classes: Classes of `data` that the model lacks. They teach it to refer such scans.
        split_by: "image" lets one patient fit both temperature and thresholds.
        by: What the labels are of, as in `evaluate`. Labels on eyes set the eye's threshold alone.
    """
    check_free(out, overwrite=overwrite)
    files = resolve(model)
    keras_file = files.require_keras("Calibration")
    predictor = open_files(files)
    before, classes = predictor.metadata, predictor.metadata.classes
    own = settings_of(files, before)
    given = {
        "coverage": coverage,
        "class_conditional": class_conditional,
        "always_refer": always_refer,
        "precision": precision,
    }
    settings = own.replace(
        **{name: value for name, value in given.items() if value is not None},
        max_risk=max_risk,
        split_by=split_by,
        spare_classes=spare_classes,
    )

    listed = list_dataset(data)
    if (listed["split"] == "test").all():
        raise OctkerasError(f"Every scan of {data} is marked as test, and those never calibrate.")
    if (loaded := load_unless_of_eyes(listed, before, by)) is None:
        if (
            given != {**dict.fromkeys(given), "coverage": coverage}
            or max_risk
            or refit_rejection
            or spare_classes
        ):
            raise OctkerasError(
                "Labels on eyes set the eye's threshold alone: pass only `coverage`."
            )
        return _calibrate_eyes(files, predictor, own, listed, data, out, coverage, overwrite)
    table, overlap = new_patients(loaded.table, files, data, settings.split_by)
    checked = overlap.checked and before.overlap_checked
    require_known_overlap(checked, settings, f"{files.name}'s")
    table = table.assign(label=match_classes(table["label"], (*classes, *spare_classes)))
    _check_classes(set(classes_of(table["label"])), classes, spare_classes, data)
    table = deal_new_patients(table, settings, classes, refit_rejection=refit_rejection)
    table = meet_rules(
        table, settings, classes, source=f"{data}, less those who fit the temperature,"
    )
    roles = by_role(loaded.pixels, table, classes)
    if not refit_rejection:
        roles.pop("train", None)
    elif not roles["train"].counts().all():
        raise OctkerasError(f"{data} has too few patients of some class to refit rejection.")

    # The eye's threshold was of the old probabilities.
    eyes = EyeRule(before.eyes.urgency, before.eyes.healthy)
    metadata, agreement = replace(before, overlap_checked=checked, eyes=eyes), None
    if split_by == "image":
        metadata = replace(metadata, split_by="image")
    prospects: Prospects | None
    same_graph = (settings.precision, settings.always_refer) == (own.precision, own.always_refer)
    graph = onnx.load(files.onnx) if files.onnx and same_graph else None
    with staged(out, overwrite=overwrite) as folder:
        if graph and has_named_thresholds(graph) and not (refit_rejection or spare_classes):
            metadata, prospects = refit(predictor, metadata, roles, settings)
            write_with(metadata, graph, keras_file, folder)
        else:
            from octkeras.deploy.calibration import Deployed
            from octkeras.reliability.verdict import load_verdict

            deployed = Deployed.of(load_verdict(keras_file), files.onnx)
            deployed.tail.metadata = metadata
            deployed = deployed.calibrated(roles, settings, settings.precision, teach=False)
            deployed.save(folder, half=settings.half_weights)
            metadata, agreement = deployed.tail.metadata, deployed.agreement
            prospects = deployed.prospects
        write_records(folder, settings, data, listed, table, overlap.records)
        _copy_extras(files, folder)
    lines = [
        *overlap.notes,
        calibration_line(metadata),
        *agreement_line(agreement),
        *wide_sets(prospects, metadata, table, out),
        "Rejection was fitted to these scans." if refit_rejection else "Rejection is as it was.",
        f"Wrote {out}.",
    ]
    return Outcome(path=Path(out), metadata=metadata, errors=loaded.errors, lines=lines)


def _calibrate_eyes(
    files: ModelFiles,
    predictor: Predictor,
    settings: Settings,
    listed: pd.DataFrame,
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    coverage: float | None,
    overwrite: bool,
) -> Outcome:
    judged = judge_eyes(predictor, listed)
    frames, overlap = new_patients(judged.frames, files, data, "patient")
    judged = judged.keeping(frames[~frames["chosen"]])
    if not overlap.checked or files.onnx is None:
        raise OctkerasError(
            f"Overlap with {files.name}'s training scans cannot be checked, so nothing can be "
            "guaranteed about eyes. Give the run folder."
        )
    rule = fit_eye_rule(judged, predictor.metadata, Rules(coverage=coverage).coverage, data)
    metadata = replace(predictor.metadata, eyes=rule)
    with staged(out, overwrite=overwrite) as folder:
        write_with(metadata, onnx.load(files.onnx), files.require_keras("Calibration"), folder)
        write_records(
            folder,
            settings,
            data,
            listed,
            judged.frames.assign(split="calibration"),
            overlap.records,
        )
        _copy_extras(files, folder)
    lines = [
        *overlap.notes,
        *guarantee(rule),
        "The B-scans' thresholds are as they were.",
        f"Wrote {out}.",
    ]
    return Outcome(path=Path(out), metadata=metadata, errors=judged.errors, lines=lines)


def _copy_extras(files: ModelFiles, folder: Path) -> None:
    for name in (BOOSTER, HISTORY):
        if files.run and (source := files.run.file(name)):
            shutil.copyfile(source, folder / name)


def _check_classes(
    found: set[str], classes: Sequence[str], spare: Sequence[str], data: object
) -> None:
    if unknown := sorted(found - {*classes, *spare}):
        raise OctkerasError(
            f"{data} has the class {', '.join(unknown)}, but the model knows only "
            f"{', '.join(classes)}. Leave it out, name it in `spare_classes`, or use finetune."
        )
    if missing := [name for name in (*classes, *spare) if name not in found]:
        raise OctkerasError(
            f"Calibration needs every class, and {data} has no new patient with "
            f"{', '.join(missing)}. Add some, or use finetune."
        )
