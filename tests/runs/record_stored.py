"""Make this release's tiny runs in stored/, and record their verdicts.

Before a release, change it to make one of each kind of model that is new, and run it once. A stored
run is never made again: it stands for the runs that users already have.
"""

import shutil
import tempfile
from pathlib import Path

import keras
import numpy as np
import pytest

import octkeras
import octkeras.layers
from octkeras.data.phantoms import CLASSES, draw_phantom, write_phantoms
from octkeras.data.prepare import prepare
from octkeras.models import dinov2, resnet
from octkeras.runs.folder import REPORT

STORED = Path(__file__).with_name("stored") / octkeras.__version__
TINY = {"size": 64, "epochs": 30, "warmup_epochs": 0, "batch_size": 16, "learning_rate": 3e-3}
TINY |= {"backbone_learning_rate": None, "policy": "float32", "coverage": 0.9, "mc_samples": 5}
TINY |= {"test_share": 0, "half_weights": True, "augmentation": "paper", "patience": None}
SOURCES = """
[sources.north]
path = "north"
[sources.south]
path = "south"
labels = { CNV = ["CNV", "DRUSEN"] }
"""


def own_network(classes):
    return keras.Sequential(
        [
            keras.Input((64, 64, 3)),
            keras.layers.RandomFlip("horizontal"),
            keras.layers.Rescaling(1 / 255),
            keras.layers.Conv2D(8, 5, 2, activation="relu"),
            keras.layers.Conv2D(8, 3, 4, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(classes, "softmax"),
        ]
    )


def make_models(data, rng):
    north, south, east = (
        write_phantoms(data / name, patients=120, seed=n, first_patient=1000 * n)
        for n, name in enumerate(["north", "south", "east"])
    )
    (sources := data / "sources.toml").write_text(SOURCES)
    fresh = TINY | {"weights": None}
    checks = {"spare_classes": ["DME"], "novelty_quantile": 0.99, "frozen_blocks": 0}
    octkeras.train(sources, STORED / "retina", recipe="retina", **fresh | checks)
    octkeras.train(north, STORED / "dinov2", recipe="baseline", backbone="dinov2-small", **fresh)
    octkeras.train(north, STORED / "custom", model=own_network, **TINY)
    octkeras.finetune(STORED / "retina", east, STORED / "finetuned")

    for eye in range(12):
        np.save(data / f"{eye}.npy", np.stack([draw_phantom("CNV", rng) for _ in range(3)]))
    rows = "".join(f"{eye}.npy,CNV,eye-{eye}\n" for eye in range(12))
    (data / "eyes.csv").write_text(f"path,label,patient\n{rows}")
    octkeras.calibrate(STORED / "retina", data / "eyes.csv", STORED / "eyes", coverage=0.9)

    model = own_network(len(CLASSES))
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    model.fit(keras.utils.image_dataset_from_directory(north, image_size=(64, 64)), epochs=30)
    verdict = octkeras.adapt(model, train=north, validation=south, calibration=east)
    (STORED / "adapted").mkdir()
    verdict.save(STORED / "adapted/model.keras")
    octkeras.export(verdict, STORED / "adapted/model.onnx")


with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
    patch.setattr(resnet, "WIDTH", 4)
    for name, value in {"WIDTH": 16, "BLOCKS": 3, "HEADS": 2}.items():
        patch.setattr(dinov2, name, value)
    rng = np.random.default_rng(1)
    scans = [prepare(draw_phantom(label, rng), (64, 64))[..., 0] for label in CLASSES * 2]
    scans = np.stack([*scans, rng.integers(256, size=(64, 64), dtype=np.uint8)])
    STORED.mkdir()
    np.save(STORED / "scans.npy", scans)
    make_models(Path(scratch), rng)
    for run in sorted(STORED.glob("*/")):
        shutil.rmtree(run / "tensorboard", ignore_errors=True)
        for name in REPORT:  # for people: nothing reads it back
            (run / name).unlink(missing_ok=True)
        for path in [*run.glob("*.json"), *run.glob("*.csv")]:
            path.write_text(path.read_text().replace(scratch, "/data"))
        for kind in ("onnx", "keras"):
            octkeras.predict(run / f"model.{kind}", scans, f"{run}-{kind}.csv")
        octkeras.predict(run / "model.onnx", scans, f"{run}-eye.csv", by="eye")
    for record in STORED.rglob(".*.octkeras"):
        record.unlink()
