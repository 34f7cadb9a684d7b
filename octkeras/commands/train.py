"""From labelled scans to a calibrated run."""

import logging
import os
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keras
import pandas as pd

from octkeras.commands.outcome import (
    Outcome,
    agreement_line,
    calibration_line,
    unreadable,
    wide_sets,
)
from octkeras.contract import EyeRule, Metadata, OctkerasError
from octkeras.data.listing import list_dataset
from octkeras.data.loading import load_scans
from octkeras.deploy.predictor import open_files
from octkeras.evaluation.report import summary_lines
from octkeras.evaluation.run_report import Request, report_on
from octkeras.models.inference import share_machine
from octkeras.models.tracing import trace
from octkeras.runs.folder import write_records
from octkeras.runs.model_files import resolve
from octkeras.runs.settings import Settings
from octkeras.runs.workspace import check_free, staged, workspace
from octkeras.splits.calibration import meet_rules
from octkeras.splits.overlap import find_overlap, require_known_overlap
from octkeras.splits.partition import by_role, classes_of, split_dataset, without_spare_classes
from octkeras.training import hardware
from octkeras.training.fit import fit_network
from octkeras.training.networks import Builder
from octkeras.training.resume import claim
from octkeras.training.save_run import finish
from octkeras.training.trainer import Additions

log = logging.getLogger(__name__)
EXPLAINED_PER_CLASS = 4


def train(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    recipe: str | None = None,
    config: str | os.PathLike[str] | None = None,
    model: Builder | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    loss: Any = None,
    overwrite: bool = False,
    **changes: object,
) -> Outcome:
    """Split by patient, fit, calibrate, export, and report on the test patients.

    A run that was stopped goes on from its last epoch when it is called again.

    Args:
        data: Class folders, with or without splits above them, a CSV file, or a TOML of sources.
        out: The run folder to make.
        recipe: "davisnet", which is the default, "hybrid", "compact", "retina" or "baseline".
        config: A TOML or JSON file of settings. `recipe` and `changes` go before it.
        model: A function from the number of classes to your own classifier of 0-255 images.
        callbacks: Keras callbacks, whose logs have `loss`, `accuracy`, and both with `val_`.
        loss: A Keras loss, in place of the focal loss.
        overwrite: Replace a run at `out`, once the new one is whole.
        **changes: Fields of `Settings` that differ from the recipe's, such as `epochs=10`.
    """
    share_machine()
    stated = Settings.read(config) if config else {}
    named = stated.pop("recipe", "custom" if model else "davisnet")
    settings = Settings.of(recipe or named, **stated | changes)
    if hardware.is_chief():
        check_free(out, overwrite=overwrite)
    earlier = (settings.start_from, settings.split_like, *settings.teachers)
    parents = [resolve(name) for name in earlier if name]
    listed = list_dataset(data)
    classes = _classes(listed, settings, data)
    size, network_name = _look_at(model, len(classes), settings)
    settings = settings.replace(size=size[0])
    loaded = load_scans(listed, size, settings.enhancement)
    overlap = find_overlap(loaded.table, parents, data)
    split = split_dataset(loaded.table, **settings.shares(), earlier=overlap.roles)
    table = without_spare_classes(split.table, classes)
    require_known_overlap(overlap.checked, settings, "an earlier model's")
    table = meet_rules(table, settings, classes, source=f"the calibration split of {data}")
    notes = [*split.notes, *overlap.notes]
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
        overlap_checked=overlap.checked,
        eyes=EyeRule(settings.urgency, settings.healthy),
    )
    fit = partial(fit_network, roles["train"], roles["validation"], settings)
    additions = Additions(model, callbacks, loss)
    if not hardware.is_chief():
        fit(workspace(out), additions)
        return Outcome(path=Path(out), metadata=metadata, lines=["The chief writes the run."])

    with staged(out, overwrite=overwrite, resumes=True) as folder:
        fitting = table[table["split"].isin(["train", "validation"])]
        claim(folder, settings, fitting, restart=overwrite, network=network_name)
        network, history = fit(folder, additions)
        log.info("Calibrating and exporting.")
        fitted = finish(network, history, metadata, roles, settings, folder)
        write_records(folder, settings, data, listed, table, overlap.records)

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


def _classes(listed: pd.DataFrame, settings: Settings, data: object) -> tuple[str, ...]:
    found = classes_of(listed["label"][listed["split"] != "test"])
    if missing := set(settings.spare_classes) - set(found):
        raise OctkerasError(f"spare_classes names {min(missing)}, which {data} does not have.")
    if len(classes := tuple(name for name in found if name not in settings.spare_classes)) == 1:
        raise OctkerasError(f"{data} has only the class {classes[0]}. A classifier needs two.")
    return classes


def _look_at(
    model: Builder | None, classes: int, settings: Settings
) -> tuple[tuple[int, int], str | None]:
    """The size of the network's input and, of a user's own, a digest of its layers."""
    if model is None:
        return (settings.size, settings.size), None
    if isinstance(model, keras.Model):
        raise OctkerasError(
            "`model` must be a function that builds the network, given the number of classes. "
            "For a network that is trained already, use octkeras.adapt()."
        )
    traced = trace(model(classes), (settings.size, settings.size))
    layers = [(type(it).__name__, getattr(x, "shape", None)) for it, _, x in traced.steps]
    return traced.source.shape[1:3], f"{zlib.crc32(repr(layers).encode()):08x}"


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
