"""A clinic's own model from a few labels, in seconds."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from octkeras.commands.outcome import Outcome, calibration_line, unreadable
from octkeras.contract import Decision, OctkerasError
from octkeras.data.examples import Examples, is_right
from octkeras.data.listing import list_dataset, match_classes
from octkeras.data.loading import load_scans
from octkeras.deploy.calibration import Deployed
from octkeras.deploy.export import run_trunk
from octkeras.deploy.predictor import Predictor
from octkeras.evaluation.bootstrap import PatientBootstrap
from octkeras.evaluation.formatting import percent
from octkeras.evaluation.run_report import Request, report_on
from octkeras.reliability.verdict import load_verdict
from octkeras.runs.folder import write_records
from octkeras.runs.model_files import ModelFiles, resolve, settings_of
from octkeras.runs.workspace import check_free, staged
from octkeras.splits.overlap import new_patients
from octkeras.splits.partition import SplitBy, classes_of, folds
from octkeras.splits.sample_size import check_rules
from octkeras.training.few_shot import Finetuned, finetune_tail

FOLDS = 10


def finetune(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    drop: Sequence[str] = (),
    coverage: float | None = None,
    overwrite: bool = False,
) -> Outcome:
    """Keep the trunk, and fit the head, the rejection statistics and the thresholds on `data`.

    Every patient fits the head, so the coverage is an estimate from folds, and no guarantee.

    Args:
        data: Labelled B-scans. It may have new classes. An old class that it lacks is kept, and
            always referred. Scans whose `selection` is "chosen" set no threshold.
        drop: Old classes to leave out.
        coverage: By default the highest that the number of patients supports steadily.
    """
    check_free(out, overwrite=overwrite)
    files = resolve(model)
    deployed = Deployed.of(load_verdict(files.require_keras("Fine-tuning")), files.onnx)
    before, listed = deployed.tail.metadata, list_dataset(data)
    loaded = load_scans(listed, before.size, before.enhancement)
    by: SplitBy = "patient" if (loaded.table["patient"] != "").all() else "image"
    alone = "scan-" + loaded.table["hash"]
    table = loaded.table.assign(patient=loaded.table["patient"].replace("", np.nan).fillna(alone))
    table, overlap = new_patients(table, files, data, "patient")
    table = table.assign(label=match_classes(table["label"], before.classes), split="train")
    classes, absent = _classes(table, before.classes, drop, data)
    referred = {*absent, *before.fitted.always_refer} & set(classes)
    settings = settings_of(files, before).replace(
        coverage=coverage,
        class_conditional=False,
        max_risk=None,
        split_by=by,
        always_refer=sorted(referred),
        head="softmax",
    )
    if not (drawn := ~table["chosen"].to_numpy(bool)).any():
        raise OctkerasError(
            f"Every scan of {data} was chosen, and only randomly drawn ones may set thresholds. "
            "Label the drawn scans of `octkeras monitor` too."
        )
    check_rules(settings, classes, table["label"][drawn], table["patient"][drawn], source=data)
    scans = Examples.of_table(loaded.pixels, table, classes)
    numbers = folds(table, min(FOLDS, table["patient"].nunique()), seed=settings.seed)

    with staged(out, overwrite=overwrite) as folder:
        result = finetune_tail(
            deployed.tail, run_trunk(deployed.own_graph()), scans, numbers, drawn, settings
        )
        checked = overlap.checked and before.overlap_checked
        split_by = "image" if "image" in (by, before.split_by) else by
        metadata = replace(result.tail.metadata, overlap_checked=checked, split_by=split_by)
        result.tail.metadata = metadata
        replace(deployed, tail=result.tail, check_on=scans).save(folder, half=settings.half_weights)
        write_records(folder, settings, data, listed, table, overlap.records)
        notes = [*_comparison(result, scans.take(drawn), Path(files.name).name), *overlap.notes]
        notes += [f"No scan has {name}, so it is always referred." for name in absent]
        request = Request(
            title=f"{Path(out).name} on patients held out by fold",
            per_class=0,
            notes=[*notes, *unreadable(loaded.errors)],
            outputs=result.after,
        )
        predictor = Predictor(metadata, lambda scans: {})  # the folds' outputs stand in for its own
        metrics = report_on(
            ModelFiles(str(out)), predictor, table[drawn], loaded.pixels, request, folder
        )
    lines = [*notes, calibration_line(metadata), f"Wrote {out}; read {Path(out, 'report.html')}."]
    return Outcome(
        path=Path(out), metadata=metadata, metrics=metrics, errors=loaded.errors, lines=lines
    )


def _classes(
    table: pd.DataFrame, known: Sequence[str], drop: Sequence[str], data: object
) -> tuple[tuple[str, ...], list[str]]:
    """The new model's classes, and those of them that `data` lacks."""
    found, dropped = (
        set(classes_of(table["label"])),
        set(match_classes(pd.Series(drop, dtype=str), known)),
    )
    if wrong := dropped - (set(known) - found):
        raise OctkerasError(
            f"Cannot drop {min(wrong)}: only a class of the model ({', '.join(known)}) that "
            f"{data} lacks can be dropped."
        )
    if len(found) < 2:
        raise OctkerasError(f"{data} has new patients of under two classes. A head needs two.")
    absent = sorted(set(known) - found - dropped)
    return tuple(sorted({*found, *absent})), absent


def _comparison(result: Finetuned, scans: Examples, name: str) -> Iterator[str]:
    """Before and after. The old model is right if its class is one that the label stands for."""
    old = result.before["logits"].shape[1]
    stands_for = np.array([np.isin(range(old), own) for own in result.parents])
    allowed = {"Before": scans.allowed @ stands_for, "After": scans.allowed}
    bootstrap, hits, lines = PatientBootstrap(scans.patients), [], []
    for (when, own), outputs in zip(allowed.items(), (result.before, result.after), strict=True):
        right, trusted = is_right(outputs["logits"], own), outputs["decision"] == Decision.TRUST
        hits.append(np.stack([right, right & trusted, ~trusted | right]).astype(float))
        lines.append(
            f"{when}: {percent(right.mean())} right; {percent(trusted.mean())} trusted, and "
            f"{np.sum(trusted & ~right):,} of those {trusted.sum():,} wrong."
        )
    gains = np.array(
        [np.quantile(bootstrap.means(gain), [0.05, 0.95]) for gain in hits[1] - hits[0]]
    )
    if not (gains[:, 0] > 0).any() or gains[0, 1] < 0:
        yield f"This model is no better than {name} on these scans, as far as they can show."
    yield from lines
