"""Keep the scans and patients that fitted a model out of what judges it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from octkeras.contract import OctkerasError
from octkeras.data.copies import SKETCH_BITS, matching_sketches
from octkeras.data.entries import split_named
from octkeras.data.loading import load_scans
from octkeras.runs.folder import FITTING, Run
from octkeras.runs.model_files import ModelFiles
from octkeras.runs.settings import Rules
from octkeras.splits.assignment import inseparable
from octkeras.splits.partition import SplitBy, with_patients

_ROLES = (*FITTING, "test", "")


@dataclass(frozen=True, eq=False)
class Overlap:
    """What some models have to do with a data set's rows.

    Attributes:
        roles: For each row, the split that its scan or its patient had there, or "" if none.
        checked: Whether every model's record was enough to tell.
        records: Each run, with the scans that fitted it.
    """

    roles: pd.Series
    checked: bool
    notes: list[str]
    records: list[tuple[Run, pd.DataFrame]]


def find_overlap(
    table: pd.DataFrame, models: list[ModelFiles], data: str | os.PathLike[str]
) -> Overlap:
    """Match a loaded table's scans by their pixels, resized copies too, and then their patients."""
    ranks, notes, records = np.full(len(table), _ROLES.index("")), [], []
    for run in (model.run for model in models if model.run):
        records.append((run, fitted := _fitted_scans(run)))
        by_scan = _by_scan(table, fitted, run.split())
        by_id, strangers = _by_patient(table, run, data, by_scan)
        ranks = np.minimum.reduce([ranks, by_scan, by_id])
        if strangers:
            notes.append(
                f"{strangers:,} patient ids are also in the run's data, which is another data "
                "set. They were taken to be other people."
            )
    known = table.assign(patient=table["patient"].mask(table["patient"] == "", table["hash"]))
    ranks = pd.Series(ranks, table.index).groupby(inseparable(known)).transform("min")
    checked = len(records) == len(models) and all(all(it["sketch"] != "") for _, it in records)
    return Overlap(ranks.map(_ROLES.__getitem__).astype(str), checked, notes, records)


def unseen(
    table: pd.DataFrame, model: ModelFiles, data: str | os.PathLike[str]
) -> tuple[pd.DataFrame, Overlap]:
    """The rows whose scans and patients fitted nothing in the model."""
    overlap = find_overlap(table, [model], data)
    seen = overlap.roles.isin(FITTING)
    if seen.all():
        raise OctkerasError(
            f"{model.name} was fitted on all {len(table):,} scans of {data}, or on copies of "
            "them, or on their patients. Give scans of other patients."
        )
    if seen.any():
        patients = len(set(table["patient"][seen]) - {""})
        whose = f" of {patients:,} patients" if patients else ""
        overlap.notes.append(f"Left out {seen.sum():,} scans{whose} that the run was fitted on.")
    return table[~seen], overlap


def new_patients(
    table: pd.DataFrame, model: ModelFiles, data: str | os.PathLike[str], by: SplitBy
) -> tuple[pd.DataFrame, Overlap]:
    """The rows that may fit something anew: `unseen`, and apart from any given test split."""
    test = table[table["split"] == "test"]
    table, overlap = unseen(table, model, data)
    table = table[~table["patient"].isin(set(test["patient"]) - {""})]
    table = table[~table["copy_group"].isin(test["copy_group"])]
    if len(test):
        overlap.notes.append(
            f"Left out the {len(test):,} scans of the test split, and its patients."
        )
    return with_patients(table, by), overlap


def require_known_overlap(checked: bool, rules: Rules, whose: str) -> None:
    if rules.max_risk and not checked:
        raise OctkerasError(
            f"A risk cannot be certified, because overlap with {whose} training scans cannot be "
            "checked. Give the run folder that holds its record of them, or leave out `max_risk`."
        )


def _fitted_scans(run: Run) -> pd.DataFrame:
    """A run's record. What the first release left out comes from its scans, if they are there."""
    fitted = run.fitted_scans()
    if (split := run.split()) is not None and (fitted["split"] == "").all():
        split = split[split["hash"].isin(fitted["hash"]) & (split["split"] != "test")]
        with suppress(OctkerasError):
            split = load_scans(split, (1, 1)).table
        found = split.drop_duplicates("hash").set_index("hash").reindex(columns=["split", "sketch"])
        fitted = fitted[["hash"]].join(found, "hash").fillna("")
    return fitted.replace({"split": {"": "train"}})


def _by_scan(table: pd.DataFrame, fitted: pd.DataFrame, split: pd.DataFrame | None) -> np.ndarray:
    ranks = fitted["split"].map(_ROLES.index).to_numpy()
    tested = [] if split is None else split["hash"][split["split"] == "test"]
    by_hash = dict.fromkeys(tested, _ROLES.index("test")) | dict(
        zip(fitted["hash"], ranks, strict=True)
    )
    found = np.array([by_hash.get(name, _ROLES.index("")) for name in table["hash"]])
    sketches = b"".join(
        bytes.fromhex(text).ljust(SKETCH_BITS // 8, b"\0")
        for text in [*table["sketch"], *fitted["sketch"]]
    )
    pairs = matching_sketches(np.frombuffer(sketches, np.uint8).reshape(-1, SKETCH_BITS // 8))
    own, theirs = pairs.min(axis=1), pairs.max(axis=1) - len(table)
    across = (own < len(table)) & (theirs >= 0)
    np.minimum.at(found, own[across], ranks[theirs[across]])
    return found


def _by_patient(
    table: pd.DataFrame, run: Run, data: str | os.PathLike[str], by_scan: np.ndarray
) -> tuple[np.ndarray, int]:
    """Patients who are known by their id alone count as trained on. Also counts namesakes.

    Ids count only within the run's own data set, known by its place or by any scan in common:
    another clinic may use the same numbers.
    """
    by_source, matched = run.fitted_patients(), by_scan < _ROLES.index("")
    same = [source for source in by_source if _same_data_set(source, data)]
    # Scans in common show that a data set has moved, but not which of the run's it is.
    own = same or (list(by_source) if matched.any() else [])
    ids = {patient for source in own for patient in by_source[source]}
    strangers = set().union(*by_source.values()) - ids
    unmatched = set(table["patient"]) - set(table["patient"][by_scan < len(FITTING)]) - {""}
    by_id = table["patient"].isin(unmatched & ids)
    return np.where(by_id, 0, _ROLES.index("")), len(unmatched & strangers)


def _same_data_set(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    """Whether one lies within the other, taking a split's folder or file for its parent."""
    paths = [Path(path).resolve() for path in (one, other)]
    a, b = (p.parent if split_named(p.stem) else p for p in paths)
    return a.is_relative_to(b) or b.is_relative_to(a)
