"""What a model makes of unlabelled scans: whether they have drifted, and which to label."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from octkeras.contract import Metadata, OctkerasError
from octkeras.data.entries import patient_named
from octkeras.data.exports import Sources
from octkeras.data.scans import ScanError
from octkeras.deploy.predictor import Predictor
from octkeras.deploy.rows import IDENTITY
from octkeras.reliability.drift import TRAITS, Shift, shifts, traits_of

DECISIONS = ("trust", "refer", "reject")
TO_LABEL = ("path", "frame", "label", *IDENTITY, "selection")
DRAWN_SHARE = 0.7
MIN_FOLDERS = 10
"""With so many folders of scans that have no patient id, each folder is taken for a patient."""
MOST_UNFAMILIAR = 0.25
"""For a model that stores no averages: a larger share of unfamiliar patients is drift."""


@dataclass(frozen=True)
class Comparison:
    """Some scans beside each source of the model's calibration scans, the nearest first."""

    scans: int
    patients: int
    decisions: tuple[float, ...]
    unfamiliar: float
    sources: dict[str, list[Shift]]

    @property
    def drifted(self) -> bool:
        if not self.sources:
            return self.unfamiliar * self.patients > max(MOST_UNFAMILIAR * self.patients, 3)
        return all(any(shift.is_drift for shift in own) for own in self.sources.values())


def survey(predictor: Predictor, scans: Sources) -> tuple[pd.DataFrame, list[ScanError]]:
    """A row a scan. `unit` is its patient or, where none can be told, the scan itself."""
    rows, errors, classes = list[dict[str, Any]](), [], predictor.metadata.classes
    for it in tqdm(predictor.verdicts(scans), unit=" scans", leave=False, disable=None):
        if it.scan is None or it.outputs is None:
            errors.append(ScanError(it.row["path"], it.row["reason"]))
            continue
        kept = ("frame", *IDENTITY, "decision", "familiar", "confidence")
        traits = traits_of(predictor.prepare(it.scan.pixels), it.outputs["ood_score"])
        rows.append(
            {name: it.row[name] for name in kept}
            | dict(zip(TRAITS, traits, strict=True))
            | {
                "path": os.path.abspath(it.scan.path),  # noqa: PTH100  resolve() would follow links
                "patient": it.row["patient"] or patient_named(it.scan.path, ""),
                "called": classes[it.outputs["logits"].argmax()],
                "device": it.found.tags.device,
            }
        )
    if not rows:
        raise OctkerasError(f"No scan could be read. {errors[0] if errors else 'None was given.'}")
    table = pd.DataFrame(rows).fillna(dict.fromkeys((*IDENTITY, "device"), ""))
    unknown = table["patient"] == ""
    if table["series"][unknown].nunique() >= MIN_FOLDERS:
        table["patient"] = table["patient"].mask(unknown, table["series"])
    table["unit"] = table["patient"].mask(table["patient"] == "", "scan " + table.index.astype(str))
    table["month"] = (
        table["visit"].astype(str).str.extract(r"^(\d{4}-\d\d)-", expand=False).fillna("")
    )
    return table, errors


def compare(table: pd.DataFrame, metadata: Metadata) -> Comparison:
    measured = (
        table[list(TRAITS)].to_numpy(),
        table["called"].to_numpy(str),
        table["unit"].to_numpy(str),
    )
    found = {name: shifts(it, *measured) for name, it in (metadata.fitted.sources or {}).items()}
    nearest = sorted(found, key=lambda name: sum(shift.deviations**2 for shift in found[name]))
    return Comparison(
        scans=len(table),
        patients=table["unit"].nunique(),
        decisions=tuple(float((table["decision"] == name).mean()) for name in DECISIONS),
        unfamiliar=float(1 - table.groupby("unit")["familiar"].mean().mean()),
        sources={name: found[name] for name in nearest},
    )


def to_label(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """One scan each of patients drawn at random, then the hardest of each class among the rest."""
    shuffled = table.iloc[np.random.default_rng(0).permutation(len(table))]
    units = np.random.default_rng(1).permutation(table["unit"].unique().tolist())
    drawn = shuffled[shuffled["unit"].isin(units[: round(count * DRAWN_SHARE)])].drop_duplicates(
        "unit"
    )
    rest = table.drop(drawn.index).sort_values("confidence").drop_duplicates(["unit", "called"])
    turns = rest.groupby("called").cumcount().sort_values(kind="stable")
    chosen = rest.loc[turns.index[: count - len(drawn)]]
    return pd.concat([drawn.assign(selection="drawn"), chosen.assign(selection="chosen")]).assign(
        label=""
    )
