"""Train one of the models in saved_models/, and put it there with nothing that names a patient."""

import shutil
from dataclasses import asdict
from pathlib import Path

import octkeras
from octkeras import experiments
from octkeras.runs.finished import made_before
from octkeras.runs.folder import HASHES, KERAS, ONNX, write_settings

# The test patients are another folder. 99% coverage would rest on the one hardest calibration scan.
# The thresholds trust 85 to 90% of the validation scans, before any check for other diseases.
SHIPPED = {
    "test_share": 0,
    "ood_quantile": 0.98,
    "precision": "int8",
    "half_weights": True,
}
MODELS = {
    "retina": octkeras.Settings.of(
        "retina",
        start_from="kermany-compact",
        epochs=12,
        averaged_epochs=3,
        coverage=0.96,
        entropy_quantile=0.9,
        novelty_quantile=0.99,
        **SHIPPED,
    ),
    "kermany-compact": octkeras.Settings.of(
        "compact", coverage=0.95, entropy_quantile=0.85, **SHIPPED
    ),
    "kermany-davisnet": octkeras.Settings.of(
        "davisnet",
        augmentation="scanners",
        epochs=16,
        batch_size=16,
        backbone_learning_rate=1e-4,
        weight_decay=0.02,
        gamma=0,
        schedule="cosine",
        monitor="last",
        patience=None,
        reject_on=("block3_pool", "mid_features"),
        coverage=0.97,
        entropy_quantile=0.95,
        **SHIPPED,
    ),
}


def main(data: str, out: Path, changes: dict[str, str], name: str, into: Path) -> None:
    settings, run, target = MODELS[name].replace(**changes), out / name, into / name
    if not made_before(run, data, settings):
        print(octkeras.train(data, run, **asdict(settings)).summary())
    target.mkdir(parents=True, exist_ok=True)
    for file in (ONNX, KERAS, HASHES):
        shutil.copy(run / file, target)
    write_settings(target, settings, data=None, listing=None)
    print(f"Wrote {target}. Measure it for its card: python recipes/stress_test.py")


if __name__ == "__main__":
    parser = experiments.script_parser(__doc__)
    parser.add_argument("--name", choices=MODELS, required=True)
    parser.add_argument("--into", type=Path, default=Path(__file__).parents[1] / "saved_models")
    experiments.run_script(main, parser)
