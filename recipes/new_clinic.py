"""Measure `monitor` and `finetune` on a second scanner.

DATA is the folder that holds kermany/, octdl/ and octid/. MODEL knows Kermany's scans alone.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import octkeras
from octkeras import experiments
from octkeras.data.examples import Examples
from octkeras.data.listing import list_dataset
from octkeras.data.loading import load_scans
from octkeras.evaluation.survey import compare, survey
from octkeras.reliability.drift import TRAITS, references, shifts

SPLITS, OTHERS, FEW = 200, 100, 30
LABELS, PATIENTS = {"NO": "NORMAL", "ERM": "ERM", "AMD": "AMD"}, 10


def false_alarms(predictor: octkeras.Predictor, pool: Path) -> int:
    """Some patients of a pool stand for the calibration ones, and others are monitored."""
    metadata, rng = predictor.metadata, np.random.default_rng(0)
    loaded = load_scans(list_dataset(pool), metadata.size)
    scans = Examples.of_table(loaded.pixels, loaded.table, metadata.classes)
    scores, table = (
        predictor.run(scans.batches(8)),
        survey(predictor, list(loaded.table["path"]))[0],
    )
    alarms = 0
    for _ in range(SPLITS):
        order = rng.permutation(np.unique(scans.patients))
        new = np.isin(scans.patients, order[:OTHERS])
        old = np.isin(scans.patients, order[OTHERS : OTHERS + metadata.fitted.patients])
        (usual,) = references(scans.take(old), {k: x[old] for k, x in scores.items()}).values()
        seen = (table[list(TRAITS)].to_numpy(), table["called"].to_numpy(str), scans.patients)
        alarms += any(it.is_drift for it in shifts(usual, *(x[new] for x in seen)))
    return alarms


def drift_found(predictor: octkeras.Predictor, scans: Path) -> int:
    table, _ = survey(predictor, scans)
    draws = (table.sample(FEW, random_state=seed) for seed in range(SPLITS))
    return sum(compare(draw, predictor.metadata).drifted for draw in draws)


def finetuned(model: str, data: Path, seed: int, folder: Path) -> dict[str, float]:
    """Label a few patients of each class, and score the result on the test patients."""
    table = list_dataset(data / "octdl/labels.csv")
    table = table.assign(known=table["label"].isin(LABELS), label=table["label"].replace(LABELS))
    train, test = (table[table["split"] == name] for name in ("train", "test"))
    each = train[train["known"]].drop_duplicates(["label", "patient"]).groupby("label")
    drawn = train.merge(each.sample(PATIENTS, random_state=seed)[["label", "patient"]])
    drawn[["path", "label", "patient"]].to_csv(folder / "labels.csv", index=False)
    run = octkeras.finetune(
        model, folder / "labels.csv", folder / f"run-{seed}", drop=("CNV", "DRUSEN")
    )
    rows = octkeras.load(run.path).predict(list(test["path"]))
    truth, known = test["label"].to_numpy(), test["known"].to_numpy()
    called = rows.filter(regex="^p_").idxmax(axis=1).str.removeprefix("p_")
    right, trusted = called == truth, rows["decision"] == "trust"
    covered = pd.Series(
        [t in s.split("|") for t, s in zip(truth, rows["prediction_set"], strict=True)]
    )
    return {
        "Right, %": 100 * right[known].mean(),
        "Trusted, %": 100 * trusted[known].mean(),
        "Right when trusted, %": 100 * right[known & trusted].mean(),
        "Other diseases as a trusted NORMAL": (~known & trusted & (called == "NORMAL")).sum(),
        "Coverage, %": 100
        * covered[known].groupby(test["patient"].to_numpy()[known]).mean().mean(),
        "Stated coverage, %": 100 * run.metadata.fitted.coverage,
    }


def main(model: str, data: Path, draws: int) -> None:
    predictor = octkeras.load(model)
    print(f"False alarms: {false_alarms(predictor, data / 'kermany/test')} of {SPLITS}.")
    for other in ("octdl/test", "octid"):
        print(f"Drift found in {other}: {drift_found(predictor, data / other)} of {SPLITS}.")
    with tempfile.TemporaryDirectory() as folder:
        found = pd.DataFrame([finetuned(model, data, seed, Path(folder)) for seed in range(draws)])
    print(found.agg(["mean", "min", "max"]).T.round(1).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--draws", type=int, default=10, help="of patients to label")
    experiments.run_script(main, parser)
