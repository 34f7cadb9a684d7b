"""The RETFound comparison: a ViT as a linear probe, and fully fine-tuned.

RETFound's weights are gated: fetch them yourself, in Transformers' safetensors format, and give
their folder to --vit. Needs the extra: pip install ".[vit]"
"""

from pathlib import Path

import octkeras
from octkeras import experiments


def main(data: str, out: Path, changes: dict[str, str], vit: str) -> None:
    base = octkeras.Settings.of("baseline", backbone=f"vit:{vit}", reject_on=()).replace(**changes)
    study = experiments.Study(data, out, base)
    variants = {
        "linear probe": base.replace(warmup_epochs=base.warmup_epochs + base.epochs, epochs=0),
        "fine-tuned": base,
    }
    rows = [
        {"variant": name} | study.trial(name.replace(" ", "-"), settings).scores("test")
        for name, settings in variants.items()
    ]
    title = f"{Path(vit).name} on the test {base.split_by}s"
    print(experiments.write_table(out / "vit", rows, title=title, plot=["accuracy", "macro F1"]))


if __name__ == "__main__":
    parser = experiments.script_parser(__doc__)
    parser.add_argument(
        "--vit", default="google/vit-base-patch16-224", help="a Hugging Face model or its folder"
    )
    experiments.run_script(main, parser)
