"""Measure the rule for eyes on volumes that are made up from labelled B-scans.

Their frames are of different patients, so errors are independent. That flatters any rule about
neighbours, and the figures are no guarantee about real eyes.
"""

import argparse
from dataclasses import replace

import numpy as np

import octkeras
from octkeras import experiments
from octkeras.data.listing import list_dataset
from octkeras.data.loading import load_scans
from octkeras.deploy.eyes import by_eye, healthy_class
from octkeras.runs.model_files import resolve
from octkeras.splits.overlap import find_overlap

VOLUMES = 2000
FRAMES, MOST_DISEASED = (25, 128), 5


def volumes(healthy: list[dict], diseases: list[list[dict]], rng: np.random.Generator) -> list:
    """The rows of many volumes. With `diseases`, each has neighbouring frames of one of them."""
    rows = []
    for case in range(VOLUMES):
        count = rng.integers(*FRAMES, endpoint=True)
        frames = list(rng.choice(healthy, count))
        if diseases:
            sick = rng.integers(1, MOST_DISEASED, endpoint=True)
            start = rng.integers(count - sick, endpoint=True)
            frames[start : start + sick] = rng.choice(diseases[rng.integers(len(diseases))], sick)
        rows += [row | {"case": case, "series": "", "slice": i} for i, row in enumerate(frames)]
    return rows


def main(model: str, data: str, calibration: bool, limits: list[float]) -> None:
    predictor, table = octkeras.load(model), load_scans(list_dataset(data), (32, 32)).table
    if calibration:
        table = table[find_overlap(table, [resolve(model)], data).roles == "calibration"]
    metadata, by_label = predictor.metadata, {}
    for label, paths in table.groupby("label")["path"]:
        by_label[label] = list(predictor.rows(list(paths)))
    normal, rng = healthy_class(metadata), np.random.default_rng(0)
    healthy = by_label.pop(normal)
    kinds = [volumes(healthy, diseases, rng) for diseases in ([], list(by_label.values()))]

    print("| Limit on suspicion | Healthy: trusted | Diseased: a trusted NORMAL |\n|--:|--:|--:|")
    for limit in limits or [metadata.eyes.max_suspicion]:
        rule = replace(metadata, eyes=replace(metadata.eyes, max_suspicion=limit))
        shares = [
            np.mean(
                [(it["decision"], it["label"]) == ("trust", normal) for it in by_eye(rows, rule)]
            )
            for rows in kinds
        ]
        print(f"| {limit} | {shares[0]:.1%} | {shares[1]:.1%} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("data", metavar="DATA", help="labelled images")
    parser.add_argument("--calibration", action="store_true", help="those that calibrated MODEL")
    parser.add_argument("--limits", type=float, nargs="*", default=[], help="to compare")
    experiments.run_script(main, parser)
