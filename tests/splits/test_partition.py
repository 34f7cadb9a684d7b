import numpy as np
import pandas as pd
import pytest

from octkeras.contract import OctkerasError
from octkeras.splits.assignment import assign_patients
from octkeras.splits.partition import folds, split_dataset, with_patients


def cohort(patients, *, split="", classes="AB", first=0):
    """One scan a patient, with the classes in turn."""
    ids = range(first, first + patients)
    return pd.DataFrame(
        {
            "path": [f"{split}/{i}.png" for i in ids],
            "frame": 0,
            "label": [classes[i % len(classes)] for i in ids],
            "patient": [f"{i:03}" for i in ids],
            "split": split,
        }
    )


def joined(*tables):
    table = pd.concat(tables, ignore_index=True)
    return table.assign(copy_group=range(len(table)))


def untidy_cohort(rng):
    """Patients with many scans and several classes, and copies that cross between them."""
    table = cohort(int(rng.integers(60, 120)), classes="AAABBC")
    table = joined(table.loc[table.index.repeat(rng.geometric(0.3, len(table)))])
    table.loc[rng.choice(len(table), 10), "label"] = "B"
    table.loc[rng.choice(len(table), 6), "copy_group"] = rng.choice(len(table), 6)
    return table.assign(path=[f"{i}.png" for i in table.index]).sample(frac=1, random_state=rng)


@pytest.mark.parametrize("seed", range(20))
def test_no_split_or_fold_shares_a_patient_or_a_copy(seed):
    rng = np.random.default_rng(seed)
    table = untidy_cohort(rng)
    given = table.assign(split=rng.choice(["train", "test"], len(table), p=[0.95, 0.05]))
    drawn = split_dataset(table, seed=seed).table
    assert drawn.index.equals(table.index)
    by_fold = table.assign(split=folds(table, 5, seed=seed))
    for parts in (drawn, by_fold, split_dataset(given, seed=seed).table):
        assert parts.groupby("patient")["split"].nunique().max() == 1
        assert parts.groupby("copy_group")["split"].nunique().max() == 1


def test_every_class_gets_its_share_of_every_split():
    table = split_dataset(cohort(1000, classes="AAAAAAABBC")).table
    assert table["split"].value_counts().tolist() == [650, 150, 100, 100]
    expected = np.outer([0.15, 0.10, 0.65, 0.10], [700, 200, 100])
    assert np.abs(pd.crosstab(table["split"], table["label"]).to_numpy() - expected).max() <= 1


def test_split_depends_on_the_seed_and_not_on_the_order_of_rows():
    table = cohort(100)
    split = split_dataset(table).table["split"]
    assert split.equals(split_dataset(table[::-1]).table["split"][::-1])
    assert not split.equals(split_dataset(table, seed=1).table["split"])


@pytest.mark.parametrize("seed", range(5))
def test_three_patients_of_a_class_are_enough(seed):
    table = split_dataset(joined(cohort(57), cohort(3, classes="C", first=57)), seed=seed).table
    assert set(table["split"][table["label"] == "C"]) == {"train", "validation", "calibration"}


def test_patient_counts_are_exact_to_rounding():
    roles = assign_patients(cohort(132, classes="ABCD"), {"a": 33, "b": 99, "none": 0}, seed=0)
    assert roles.value_counts().to_dict() == {"b": 99, "a": 33}


def test_given_test_split_stays_whole_and_its_patients_leave_the_others():
    table = joined(cohort(110, split="train"), cohort(30, split="test", first=100))
    table.loc[0, "copy_group"] = table["copy_group"].iloc[-1]
    split = split_dataset(table)
    assert split.table.index.tolist() == [*range(1, 100), *range(110, 140)]
    assert split.table["split"].value_counts().to_dict() == {
        "train": 74,
        "test": 30,
        "calibration": 15,
        "validation": 10,
    }
    assert split.notes[0].startswith("Dropped 11 patients (11 scans) from train")


def test_split_by_image_keeps_shared_patients_but_not_copies():
    table = joined(cohort(110, split="train"), cohort(30, split="test", first=100))
    table.loc[0, "copy_group"] = table["copy_group"].iloc[-1]
    split = split_dataset(table, by="image")
    assert split.table.index.tolist() == list(range(1, 140))
    assert "Split by image" in split.notes[-1]
    assert with_patients(table, "image")["patient"].nunique() == 139


@pytest.mark.parametrize(("given", "kept"), [(16, False), (40, True)])
def test_only_a_token_validation_split_is_drawn_anew(given, kept):
    table = joined(cohort(984, split="train"), cohort(given, split="validation", first=984))
    counts = split_dataset(table, test=0).table["split"].value_counts()
    assert counts["validation"] == (given if kept else 100)
    assert "test" not in counts


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (cohort(50).assign(patient=""), {}, "split_by='image'"),
        (cohort(6), {}, "Too few patients to put . in the validation split"),
        (cohort(50), {"test": 0.8}, "add up to less than 1"),
        (cohort(50), {"test": -0.1}, "0 or more"),
        (cohort(50, split="test"), {}, "no train split"),
    ],
)
def test_what_cannot_be_split_is_refused(table, options, message):
    with pytest.raises(OctkerasError, match=message):
        split_dataset(table, **options)


def test_folds_are_even_and_need_enough_patients():
    assert np.bincount(folds(cohort(100), 5)).tolist() == [20] * 5
    with pytest.raises(OctkerasError, match="5 folds cannot be made of 4 patients"):
        folds(cohort(4), 5)


def test_unknown_patients_are_answered_with_the_way_out():
    with pytest.raises(OctkerasError, match="pass `split_by='image'`: one patient"):
        with_patients(cohort(5).assign(patient=""), "patient")
