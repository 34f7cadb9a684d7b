"""The hybrid's Bayesian search: learning rate, dropout and gamma, then XGBoost's settings."""

import shlex
from dataclasses import asdict
from pathlib import Path

import octkeras
from octkeras import experiments


def main(data: str, out: Path, changes: dict[str, str], trials: int, tree_trials: int) -> None:
    settings = octkeras.Settings.of("hybrid", **changes)
    study = experiments.Study(data, out, settings)
    best, table = experiments.tune(study, settings, trials=trials, tree_trials=tree_trials)
    title = f"The search, on the validation {settings.split_by}s"
    print(experiments.write_table(out / "search", table, title=title, plot=["macro F1", "ECE"]))
    usual = asdict(octkeras.Settings.of("hybrid"))
    chosen = [
        f"{name}={','.join(value) if isinstance(value, tuple) else value}"
        for name, value in asdict(best).items()
        if value != usual[name]
    ]
    print("Next: octkeras train DATA --out RUN --recipe hybrid --set", shlex.join(chosen))


if __name__ == "__main__":
    parser = experiments.script_parser(__doc__)
    parser.add_argument("--trials", type=int, default=10, help="networks to train")
    parser.add_argument("--tree-trials", type=int, default=20, help="boosters to fit")
    experiments.run_script(main, parser)
