"""DAVis-Net's Table 3: five backbones under one head, first frozen and then fine-tuned."""

from pathlib import Path

import octkeras
from octkeras import experiments

BACKBONES = ("vgg16", "resnet50", "densenet121", "xception", "efficientnetb3")


def main(
    data: str, out: Path, changes: dict[str, str], backbones: list[str], weights: list[list[str]]
) -> None:
    base = octkeras.Settings.of("baseline", **changes)
    study, rows = experiments.Study(data, out, base), []
    for backbone in backbones:
        settings = base.replace(
            backbone=backbone, weights=dict(weights).get(backbone, base.weights)
        )
        trial = study.trial(backbone, settings, test=False)
        rows.append(
            {"backbone": backbone, "pretrained": settings.weights is not None}
            | trial.scores("validation")
            | {"ms a scan": trial.milliseconds}
        )
    title = f"Backbones on the validation {base.split_by}s"
    plot = ["accuracy", "macro F1", "ms a scan"]
    print(experiments.write_table(out / "backbones", rows, title=title, plot=plot))


if __name__ == "__main__":
    parser = experiments.script_parser(__doc__)
    parser.add_argument("--backbones", nargs="+", choices=BACKBONES, default=BACKBONES)
    parser.add_argument(
        "--weights",
        nargs=2,
        action="append",
        default=[],
        metavar=("BACKBONE", "PATH"),
        help="a local file for one backbone, or none for a random start",
    )
    experiments.run_script(main, parser)
