"""The hybrid's Table 2: five seeds on one split, and McNemar's test of trees against softmax."""

from pathlib import Path

import pandas as pd

import octkeras
from octkeras import experiments


def main(data: str, out: Path, changes: dict[str, str], seeds: int) -> None:
    settings = octkeras.Settings.of("hybrid", **changes)
    study, rows = experiments.Study(data, out, settings), {}
    for seed in range(settings.seed, settings.seed + seeds):
        softmax = study.trial(f"seed-{seed}", settings.replace(seed=seed))
        trees = softmax.with_trees(settings.replace(seed=seed))
        rows[f"seed {seed}"] = trees.scores("test") | {
            "softmax accuracy": softmax.scores("test")["accuracy"],
            "McNemar p": experiments.mcnemar(
                trees.correct("test"), softmax.correct("test")
            ).p_value,
        }
    table = pd.DataFrame(rows).T
    spread = table.drop(columns="McNemar p").agg(["mean", "std"])
    title = f"{settings.backbone} with XGBoost on the test {settings.split_by}s"
    plot = ["accuracy", "softmax accuracy", "macro F1", "ECE"]
    print(
        experiments.write_table(
            out / "seeds", table.reset_index(names="run"), title=title, plot=plot
        )
    )
    print(
        experiments.write_table(out / "spread", spread.T.reset_index(names="measure"), title=title)
    )


if __name__ == "__main__":
    parser = experiments.script_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    experiments.run_script(main, parser)
