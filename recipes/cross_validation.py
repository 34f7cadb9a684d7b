"""DAVis-Net's Table 6: VGG16 against DAVis-Net on the same folds, with the paired t-test.

Folds keep patients whole. Run it again with --set split_by=image to measure the leakage.
"""

from pathlib import Path

import pandas as pd

import octkeras
from octkeras import experiments

RECIPES = {"VGG16": "baseline", "DAVis-Net": "davisnet"}


def main(data: str, out: Path, changes: dict[str, str], folds: int) -> None:
    settings = {name: octkeras.Settings.of(recipe, **changes) for name, recipe in RECIPES.items()}
    study, scores = experiments.Study(data, out, settings["VGG16"]), {}
    for fold, split in enumerate(study.folds(folds), 1):
        for name in RECIPES:
            trial = study.trial(f"{name}-fold-{fold}", settings[name], split=split)
            scores[name, fold] = trial.scores("test")
    table = pd.DataFrame(scores).T.sort_index()

    tests = []
    for measure in table:
        ours, baseline = table.loc["DAVis-Net", measure], table.loc["VGG16", measure]
        test = experiments.paired_t_test(ours, baseline)
        tests.append(
            {"measure": measure, "VGG16": baseline.mean(), "VGG16 SD": baseline.std()}
            | {"DAVis-Net": ours.mean(), "DAVis-Net SD": ours.std()}
            | {"gain": test.difference.value, "low": test.difference.low}
            | {"high": test.difference.high, "t": test.t, "p": test.p_value, "d_z": test.d_z.value}
        )
    table.insert(0, "model", [f"{name}, fold {fold}" for name, fold in table.index])
    title = f"{folds} folds by {study.settings.split_by}"
    print(experiments.write_table(out / "folds", table, title=title, plot=["accuracy", "macro F1"]))
    print(experiments.write_table(out / "paired-test", tests, title=title, plot=["gain", "p"]))


if __name__ == "__main__":
    parser = experiments.script_parser(__doc__)
    parser.add_argument("--folds", type=int, default=5)
    experiments.run_script(main, parser)
