"""Share patients between the things that must be fitted on different ones."""

from collections.abc import Sequence

import pandas as pd

from octkeras.contract import OctkerasError
from octkeras.data.examples import allowed_classes
from octkeras.runs.settings import Rules, Settings
from octkeras.splits.assignment import assign_patients, inseparable
from octkeras.splits.sample_size import (
    COVERAGES,
    check_rules,
    patients_for_coverage,
    patients_for_risk,
)

MIN_PATIENTS = 10


def deal_new_patients(
    table: pd.DataFrame, rules: Settings, classes: Sequence[str], *, refit_rejection: bool
) -> pd.DataFrame:
    """Give a recalibration's scans their `split`. Thresholds get the patients they need first.

    A patient with a chosen scan, or with a class that the model lacks, goes to `train`.
    """
    is_spare = pd.Series(~allowed_classes(table["label"], classes).any(axis=1), table.index)
    is_spare = (is_spare | table.get("chosen", False)).groupby(inseparable(table)).transform("any")
    whole, table = table, table[~is_spare]
    if table.empty:
        raise OctkerasError("These scans were chosen, and only randomly drawn ones may calibrate.")
    total = table["patient"].nunique()
    wishes = {"validation": 0.15 if rules.max_risk else 0.3, "train": 0.35 * refit_rejection}
    least = max(1, min(MIN_PATIENTS, total // 4))
    scale = min(1.0, (1 - _needed_share(table, rules)) / sum(wishes.values()))
    counts = {role: max(int(total * wish * scale), least) for role, wish in wishes.items() if wish}
    counts["calibration"] = total - sum(counts.values())
    roles = assign_patients(table, counts, rules.seed)
    return whole.assign(split=roles.reindex(whole.index, fill_value="train"))


def meet_rules(
    table: pd.DataFrame, rules: Settings, classes: Sequence[str], *, source: str
) -> pd.DataFrame:
    """Refuse rules that the calibration split is too small for, as `check_rules` words it.

    With `max_risk`, most of its patients move to a `risk` split, which sets no threshold.
    """
    pool = table[table["split"] == "calibration"]
    check_rules(rules, classes, pool["label"], pool["patient"], source=source)
    if rules.max_risk is None:
        return table
    total = pool["patient"].nunique()
    kept = round(total * min(1.0, max(0.25, _needed_share(pool, rules))))
    needed = patients_for_risk(rules.max_risk)
    if total - kept < needed:
        raise OctkerasError(
            f"Certifying an error of at most {rules.max_risk * 100:g}% needs at least {needed} "
            f"trusted patients who set no other threshold; {source} leaves {total - kept} for "
            f"that, after the {kept} who set thresholds. Add patients, or allow a higher risk."
        )
    roles = assign_patients(pool, {"calibration": kept, "risk": total - kept}, rules.seed)
    return table.assign(split=roles.combine_first(table["split"]))


def _needed_share(table: pd.DataFrame, rules: Rules) -> float:
    """The share of these patients that the coverage needs, with a little for uneven deals."""
    needed = patients_for_coverage(rules.coverage or COVERAGES[0]) + 1
    if rules.class_conditional:
        return (needed + 2) / table.groupby("label")["patient"].nunique().min()
    return needed / table["patient"].nunique()
