"""The hybrid's Table 3: frozen, fine-tuned, with the Transformer, with XGBoost."""

from pathlib import Path

import octkeras
from octkeras import experiments


def main(data: str, out: Path, changes: dict[str, str]) -> None:
    full = octkeras.Settings.of("hybrid", **changes)
    plain = full.replace(transformer_blocks=0)
    study = experiments.Study(data, out, full)
    trials = {
        # As many epochs as the others, so that only the backbone's training differs.
        "frozen": study.trial("frozen", plain.replace(frozen_blocks=8)),
        "with fine-tuning": study.trial("fine-tuned", plain),
        "with Transformer": study.trial("transformer", full),
    }
    trials["with XGBoost"] = trials["with Transformer"].with_trees(full)
    rows = [
        {"variant": name} | trial.scores("test") | trial.against(before, "test")
        for (name, trial), before in zip(trials.items(), [None, *trials.values()], strict=False)
    ]
    title = f"{full.backbone} on the test {full.split_by}s; each gain is on the row above"
    plot = ["accuracy", "macro F1", "macro AUC"]
    print(experiments.write_table(out / "ablation", rows, title=title, plot=plot))


if __name__ == "__main__":
    experiments.run_script(main, experiments.script_parser(__doc__))
