"""Give any trained Keras classifier the whole verdict."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import pandas as pd
import tensorflow as tf

from octkeras.contract import Enhancement, Metadata, OctkerasError
from octkeras.data.datasets import from_dataset
from octkeras.data.examples import Examples
from octkeras.data.listing import list_dataset, match_classes
from octkeras.data.loading import load_scans
from octkeras.models.inference import compiled, without_tf32
from octkeras.models.scaling_check import check_scaling
from octkeras.models.tracing import Scaling, trace
from octkeras.reliability.calibration import adapt_tail
from octkeras.reliability.verdict import assemble, split
from octkeras.runs.settings import Rules, Settings
from octkeras.splits.assignment import inseparable
from octkeras.splits.partition import SplitBy, classes_of, with_patients

type Scans = Examples | str | os.PathLike[str] | tf.data.Dataset
SCALING_SCANS = 96


def adapt(
    model: keras.Model,
    *,
    train: Scans,
    validation: Scans,
    calibration: Scans,
    risk: Scans | None = None,
    rules: Rules | None = None,
    classes: Sequence[str] | None = None,
    scaling: Scaling | None = None,
    size: int | tuple[int, int] | None = None,
    split_by: SplitBy = "patient",
    features: str | None = None,
    embedding: str | None = None,
    logits: str | None = None,
    reject_on: Sequence[str] | None = None,
    heatmap_on: str | None = None,
    mc_samples: int = 50,
    enhancement: Enhancement = "none",
) -> keras.Model:
    """Give a trained classifier the whole verdict. The classifier is not changed.

    Args:
        train: Scans that fitted the weights: a DATA path, `Examples`, or a `tf.data` data set of
            `(images, labels)` or `(images, labels, patients)`, with images of 0-255.
        validation, calibration, risk: Scans of other patients, a different group in each. `risk`
            is needed only with `rules.max_risk`.
        classes: The names in the order of the model's outputs; by default the data's, sorted.
        scaling: What the model expects to have been done to images of 0-255, as a Keras layer or
            a `preprocess_input` function. It becomes part of the result.
        size: The height and width, for a model that does not fix them.
        split_by: "image" takes DATA without patient ids, and so gives no guarantee.
        features, embedding, logits: Names of the last spatial map, a vector after it, and the
            layer that gives logits. Each is found if it is left out.
        reject_on: Names of the layers that rejection scores; by default a middle map.
        heatmap_on: A middle map on which to fit the heatmap, in place of Grad-CAM at `features`.
        enhancement: What was done to the training scans, so that prediction does it too.

    Returns:
        A model from uint8 `[batch, height, width, 1]` to a dict of the verdict's outputs. Give it
        to `export`, or save it as `.keras`, which is a MODEL for every command.
    """
    given = {"train": train, "validation": validation, "calibration": calibration, "risk": risk}
    sides = (size, size) if isinstance(size, int) else size
    if isinstance(train, Examples):
        sides, classes = sides or train.pixels.shape[1:3], classes or train.classes
    traced = trace(model, sides, scaling=scaling, logits=logits)
    sides = traced.source.shape[1:3]
    classes = tuple(classes or _classes(train, traced.logits.shape[-1]))
    roles, split_by = _read(given, Metadata(classes, sides, enhancement, split_by=split_by))
    rules = rules or Rules()
    Settings(max_risk=rules.max_risk, split_by=split_by)  # refuses the two together
    metadata = Metadata(classes, sides, enhancement, mc_samples=mc_samples, split_by=split_by)
    names: dict[str, Any] = {"features": features, "embedding": embedding, "heatmap_on": heatmap_on}
    trunk, tail = split(traced, metadata, reject_on=reject_on, **names)
    if scaling is None:
        check_scaling(compiled(traced.model()), roles["train"].sample(SCALING_SCANS), model.name)
    with without_tf32():
        tail, _ = adapt_tail(tail, compiled(trunk), rules, roles)
    return assemble(trunk, tail)


def _classes(train: Any, count: int) -> Sequence[str]:
    if isinstance(train, tf.data.Dataset):
        return getattr(train, "class_names", [str(index) for index in range(count)])
    found = classes_of(list_dataset(train)["label"])
    return sorted(found, key=int) if all(map(str.isdecimal, found)) else found


def _read(given: Mapping[str, Any], form: Metadata) -> tuple[dict[str, Examples], SplitBy]:
    roles, tables, split_by = {}, [], form.split_by
    for role, scans in given.items():
        if isinstance(scans, Examples):
            roles[role] = scans
        elif isinstance(scans, tf.data.Dataset):
            roles[role], has_ids = from_dataset(
                scans, role, form.classes, form.size, form.enhancement
            )
            split_by = split_by if has_ids else "image"
        elif scans is not None:
            tables.append(_listed(scans, role, form.classes))
    if tables:  # loaded as one, so that a copy of a scan is found in another role
        loaded = load_scans(pd.concat(tables, ignore_index=True), form.size, form.enhancement)
        if loaded.errors:
            raise loaded.errors[0]
        table = with_patients(loaded.table, form.split_by)
        _refuse_copies(table)
        for role, rows in table.groupby("split"):
            roles[str(role)] = Examples.of_table(loaded.pixels, rows, form.classes)
    for role, scans in roles.items():
        if (scans.classes, scans.pixels.shape[1:3]) != (form.classes, form.size):
            raise OctkerasError(
                f"The {role} scans have the classes {scans.classes} and the size "
                f"{scans.pixels.shape[1:3]}, but the model has {form.classes} and {form.size}."
            )
    return roles, split_by


def _listed(data: str | os.PathLike[str], role: str, classes: Sequence[str]) -> pd.DataFrame:
    """All of a DATA path or, if it has several splits, the one of this name."""
    table = list_dataset(data)
    if table["split"].nunique() > 1 and (table := table[table["split"] == role]).empty:
        raise OctkerasError(f"{data} has splits, but no {role} split. Give one split's own folder.")
    return table.assign(split=role, label=match_classes(table["label"], classes))


def _refuse_copies(table: pd.DataFrame) -> None:
    for _, rows in table.drop_duplicates(["split", "patient"]).groupby(
        pd.Series(inseparable(table), table.index)
    ):
        if len(rows := rows.drop_duplicates("split")) > 1:
            one, other = rows.iloc[0], rows.iloc[1]
            raise OctkerasError(
                f"{one['path']} in {one['split']} and {other['path']} in {other['split']} are of "
                "one patient, or their patients share a scan. Each role needs its own patients."
            )
