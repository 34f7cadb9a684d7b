"""DAVis-Net's Table 4: VGG16 with no enhancement, then CLAHE, gamma and unsharp masking."""

from pathlib import Path

import octkeras
from octkeras import experiments

ENHANCEMENTS = ("none", "clahe", "clahe-gamma", "clahe-gamma-unsharp")


def main(data: str, out: Path, changes: dict[str, str]) -> None:
    base = octkeras.Settings.of("baseline", **changes)
    study, rows, plain = experiments.Study(data, out, base), [], None
    for enhancement in ENHANCEMENTS:
        trial = study.trial(enhancement, base.replace(enhancement=enhancement), test=False)
        scores = trial.scores("validation") | trial.against(plain, "validation")
        rows.append({"enhancement": enhancement} | scores)
        plain = plain or trial
    title = f"Enhancement on the validation {base.split_by}s; each gain is on the first row"
    plot = ["accuracy", "macro F1"]
    print(experiments.write_table(out / "enhancement", rows, title=title, plot=plot))


if __name__ == "__main__":
    experiments.run_script(main, experiments.script_parser(__doc__))
