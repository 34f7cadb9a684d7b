"""Splits and folds in which no patient, and no copy of a scan, sits on two sides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from octkeras.contract import OctkerasError
from octkeras.data.entries import SPLITS, label_classes
from octkeras.data.examples import Examples, allowed_classes
from octkeras.splits.assignment import assign_patients, inseparable

type SplitBy = Literal["patient", "image"]

MIN_VALIDATION_SCANS = 10
"""A given validation split with fewer scans a class than this may be drawn anew."""


@dataclass(frozen=True, eq=False)
class Split:
    """The rows that were kept, under their own index, and what a user should hear about them."""

    table: pd.DataFrame
    notes: tuple[str, ...]


def split_dataset(
    table: pd.DataFrame,
    *,
    validation: float = 0.10,
    calibration: float = 0.15,
    test: float = 0.10,
    by: SplitBy = "patient",
    seed: int = 42,
    earlier: pd.Series | None = None,
) -> Split:
    """Fill the `split` column, stratified by class, with whole patients and copies on one side.

    Splits that the table gives are kept, and the missing ones are drawn from `train`. A patient in
    several given splits stays in the last of train, validation, calibration and test that has them.

    Args:
        table: As `load_scans` gives it. A table that was only listed will do, but has no copies.
        validation, calibration, test: Shares of the patients drawn from. 0 draws none.
        by: "image" makes each scan, with its copies, a patient of its own.
        earlier: Each row's split in the models that this one starts from, or "". It is kept.

    Raises:
        OctkerasError: If patients are unknown, or too few to put every class in every split
            but `test`.
    """
    shares = {"validation": validation, "calibration": calibration, "test": test}
    if not (min(shares.values()) >= 0 and sum(shares.values()) < 1):
        got = ", ".join(f"{name}={share}" for name, share in shares.items())
        raise OctkerasError(f"Shares must be 0 or more, and add up to less than 1; got {got}.")
    classes = classes_of(table["label"])
    table = with_patients(table, by).replace({"split": {"": "train"}})
    if not (table["split"] == "train").any():
        raise OctkerasError("The data has no train split. Add one, or give data without splits.")

    table, redrawn = _without_token_validation(table, validation)
    table, dropped = _without_leaks(table, by)
    earlier = (
        pd.Series("", table.index) if earlier is None else earlier.replace("risk", "calibration")
    )
    if "chosen" in table:  # such scans may train, and nothing else
        earlier = earlier[table.index].mask(
            table["chosen"].groupby(inseparable(table)).transform("any"), "train"
        )
    table, spent = _without_spent(table, earlier[table.index])
    given = set(table["split"]) - {"train"}
    shares = {name: share for name, share in shares.items() if name not in given and share > 0}
    pool, earlier = table["split"] == "train", earlier[table.index]
    roles = table["split"].mask(pool & earlier.isin(shares), earlier)
    if (new := pool & (earlier == "")).any():
        roles[new] = assign_patients(
            table[new], {"train": 1 - sum(shares.values()), **shares}, seed
        )
    table = table.assign(split=roles)
    for name in SPLITS[:-1]:
        if name in ("train", *given, *shares):
            _check_classes(table, classes, name, earlier, given=name in given, by=by)
    return Split(table, (*redrawn, *dropped, *spent, *_cautions(table, by)))


def classes_of(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({name for label in set(labels) for name in label_classes(label)}))


def without_spare_classes(table: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """Scans of classes that the model lacks may teach and test it, but set no threshold."""
    known = allowed_classes(table["label"], classes).any(axis=1)
    return table[known | table["split"].isin(["train", "test"])]


def with_patients(table: pd.DataFrame, by: SplitBy) -> pd.DataFrame:
    """Check that every row has a patient or, by "image", make each scan and its copies one."""
    if by not in ("patient", "image"):
        raise OctkerasError(f"split_by is 'patient' or 'image'; got {by!r}.")
    if by == "image":
        names = table.get("hash", table["path"] + "#" + table["frame"].astype(str))
        if "copy_group" in table:
            names = names.sort_values().groupby(table["copy_group"]).transform("first")
        return table.assign(patient="scan-" + names)
    unknown = table["path"][table["patient"] == ""]
    if len(unknown):
        raise OctkerasError(
            f"No patient can be told for {len(unknown):,} of {len(table):,} scans, such as "
            f"{unknown.iloc[0]}. List the data in a CSV of path, label and patient, or name files "
            "CLASS-PATIENT-N. If the ids are lost, pass `split_by='image'`: one patient may then "
            "be on both sides, which inflates every score."
        )
    return table


def folds(table: pd.DataFrame, k: int, *, by: SplitBy = "patient", seed: int = 42) -> np.ndarray:
    """Give each row a fold from 0 to `k - 1`, stratified, with whole patients and their copies."""
    table = with_patients(table, by)
    units = len(np.unique(inseparable(table)))
    if not 2 <= k <= units:
        raise OctkerasError(
            f"{k} folds cannot be made of {_counted(units, by)}. Ask for at least 2 folds, and no "
            "more than that."
        )
    numbers = assign_patients(table, {str(fold): 1 for fold in range(k)}, seed).astype(int)
    for label, spread in numbers.groupby(table["label"]).nunique().items():
        if spread < 2:
            raise OctkerasError(
                f"All of {label} is in one fold, which leaves none of it to train that fold's "
                f"model on. Add {by}s with {label}, or leave the class out."
            )
    return numbers.to_numpy()


def _without_token_validation(table: pd.DataFrame, share: float) -> tuple[pd.DataFrame, list[str]]:
    """Return to `train` a validation split too small to stop training or fit a temperature."""
    counts = table["split"].value_counts()
    size, enough = counts.get("validation", 0), MIN_VALIDATION_SCANS * table["label"].nunique()
    if not 0 < size < min(enough, share * counts["train"] / 2):
        return table, []
    note = (
        f"The given validation split has only {size} scans, so it joined train, and a larger one "
        "was drawn."
    )
    return table.replace({"split": {"validation": "train"}}), [note]


def _without_leaks(table: pd.DataFrame, by: SplitBy) -> tuple[pd.DataFrame, list[str]]:
    rank = table["split"].map(SPLITS.index)
    owner = rank.groupby(inseparable(table)).transform("max")
    notes = []
    for (source, kept), rows in table[rank < owner].groupby(["split", owner[rank < owner]]):
        scans = _counted(len(rows), "scan")
        patients = _counted(rows["patient"].nunique(), "patient")
        notes.append(
            f"Dropped {patients} ({scans}) from {source}: they, or copies of their scans, are also "
            f"in {SPLITS[kept]}."
            if by == "patient"
            else f"Dropped {scans} from {source}: {SPLITS[kept]} holds copies of them."
        )
    return table[rank == owner], notes


def _without_spent(table: pd.DataFrame, earlier: pd.Series) -> tuple[pd.DataFrame, list[str]]:
    """What shaped an earlier model more than its given split would cannot judge this one."""
    spent = earlier.replace("", "test").map(SPLITS.index) < table["split"].map(SPLITS.index)
    note = (
        f"Left {_counted(spent.sum(), 'scan')} out of validation, calibration and test, because "
        "an earlier model was fitted on them or their patients."
    )
    return table[~spent], [note] * bool(spent.any())


def _check_classes(
    table: pd.DataFrame,
    classes: Sequence[str],
    split: str,
    earlier: pd.Series,
    *,
    given: bool,
    by: SplitBy,
) -> None:
    present = set(table["label"][table["split"] == split])
    for label in (label for label in classes if label not in present):
        if (own := table["label"] == label).any() and (earlier[own] == "train").all():
            raise OctkerasError(
                f"The earlier model was trained on every {by} with {label}, which leaves none "
                f"for the {split} split. Add new {by}s with {label}."
            )
        if given:
            raise OctkerasError(
                f"The given {split} split has no {label} of its own, and needs every class. "
                f"Add some, or merge it into train so that a new one is drawn."
            )
        usable = table["patient"][table["split"] != "test"]
        count = usable[table["label"] == label].nunique()
        raise OctkerasError(
            f"Too few {by}s to put {label} in the {split} split: outside test there are "
            f"{_counted(usable.nunique(), by)}, {count} with {label}. Train, validation and "
            f"calibration each need every class. Add {by}s, raise the {split} share, or leave "
            f"{label} out."
        )


def _cautions(table: pd.DataFrame, by: SplitBy) -> list[str]:
    notes = []
    if by == "image":
        notes.append("Split by image: a patient may be in several splits, which inflates scores.")
    if "copy_group" in table:
        disputed = int((table.groupby("copy_group")["label"].nunique() > 1).sum())
        if disputed:
            scans = _counted(disputed, "scan")
            notes.append(f"Found {scans} under more than one label; `octkeras audit` names them.")
    return notes


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def by_role(
    pixels: np.ndarray, table: pd.DataFrame, classes: Sequence[str], *, test: bool = False
) -> dict[str, Examples]:
    """The scans of each split, `test` only on request. The table's index is into `pixels`.

    Training scans of other classes than these take the role `spare`.
    """
    known = allowed_classes(table["label"], classes).any(axis=1)
    roles = table["split"].where(known, table["split"].map({"train": "spare"}))
    return {
        str(role): Examples.of_table(
            pixels, rows, classes_of(rows["label"]) if role == "spare" else classes
        )
        for role, rows in table.groupby(roles)
        if test or role != "test"
    }


def check_apart(roles: Mapping[str, Examples]) -> None:
    seen: dict[object, str] = {}
    for role, examples in roles.items():
        side = "train" if role == "spare" else role
        for patient in examples.patients.tolist():
            if seen.setdefault(patient, side) != side:
                raise OctkerasError(
                    f"Patient {patient} is in both {seen[patient]} and {side}. The guarantees "
                    "need different patients in each."
                )
