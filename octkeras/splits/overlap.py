"""Keep the scans and patients that fitted a model out of what judges it."""

import os
from pathlib import Path

import pandas as pd

from octkeras.contract import OctkerasError
from octkeras.data.entries import split_named
from octkeras.runs.model_files import ModelFiles


def unseen(
    table: pd.DataFrame, model: ModelFiles, data: str | os.PathLike[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The rows whose scans and patients fitted nothing in the model, and notes for the user."""
    seen, notes = _seen(table, model, data)
    if seen.all():
        raise OctkerasError(
            f"{model.name} was fitted on all {len(table):,} scans of {data}, or on their patients. "
            "Give scans of other patients."
        )
    if seen.any():
        notes.append(f"Left out {_count(table[seen])} that the run was fitted on.")
    return table[~seen], notes


def keep_fitted_in_train(
    table: pd.DataFrame, parent: ModelFiles | None, data: str | os.PathLike[str]
) -> tuple[pd.DataFrame, list[str]]:
    """When fine-tuning, what fitted the earlier model can train again but cannot judge."""
    if parent is None:
        return table, []
    seen, notes = _seen(table, parent, data)
    # A run's own validation and calibration patients set no weight, and may keep those roles.
    if parent.run and (split := parent.run.split()) is not None:
        held_out = table["hash"].isin(split["hash"][~split["split"].isin(["train", "test"])])
        trained = table["hash"].isin(split["hash"][split["split"] == "train"])
        cleared = set(table["patient"][held_out]) - set(table["patient"][trained])
        seen &= ~table["patient"].isin(cleared) | (table["split"] == "test")
    dropped = seen & (table["split"] != "train")
    if dropped.any():
        notes.append(
            f"Left {_count(table[dropped])} out of validation, calibration and test, because "
            f"{parent.name} was fitted on them."
        )
    table = table[~dropped]
    if missing := {"validation", "calibration"} - set(table["split"]):
        raise OctkerasError(
            f"{parent.name} was fitted on every {missing.pop()} patient of {data}. "
            "Add new patients."
        )
    return table, notes


def _seen(
    table: pd.DataFrame, model: ModelFiles, data: str | os.PathLike[str]
) -> tuple[pd.Series, list[str]]:
    """Which rows are scans or patients that the model was fitted on.

    Scans are matched by their pixels. Patient ids count only within the run's own data set, known
    by its place or by any scan in common: another clinic may use the same numbers.
    """
    if (run := model.run) is None:
        return pd.Series(False, table.index), [
            f"{model.name} is a bare model file, so it was not checked whether it was fitted on "
            "these scans or patients. If it was, every figure is too good."
        ]
    seen = table["copy_group"].isin(table["copy_group"][table["hash"].isin(run.fitted_hashes())])
    patients, strangers, split = set(table["patient"][seen]), set[str](), run.split()
    overlaps = seen.any() or (split is not None and table["hash"].isin(split["hash"]).any())
    by_source = run.fitted_patients()
    same = [source for source in by_source if _same_data_set(source, data)]
    for source, fitted in by_source.items():
        # Scans in common show that a data set has moved, but not which of the run's it is.
        (patients if source in same or (overlaps and not same) else strangers).update(fitted)
    notes = []
    if shared := (strangers - patients) & set(table["patient"]):
        notes.append(
            f"{len(shared):,} patient ids are also in the run's data, which is another data set. "
            "They were taken to be other people."
        )
    return seen | table["patient"].isin(patients - {""}), notes


def _same_data_set(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    """Whether one lies within the other, taking a split's folder or file for its parent."""
    paths = [Path(path).resolve() for path in (one, other)]
    a, b = (p.parent if split_named(p.stem) else p for p in paths)
    return a.is_relative_to(b) or b.is_relative_to(a)


def _count(rows: pd.DataFrame) -> str:
    patients = len(set(rows["patient"]) - {""})
    return f"{len(rows):,} scans" + (f" of {patients:,} patients" if patients else "")
