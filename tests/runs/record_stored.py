"""Make the tiny runs in stored/, and record their verdicts. Run it once for each new format.

A stored run is never made again: it stands for the runs that users already have.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import octkeras
import octkeras.layers
from octkeras.contract import FORMAT_VERSION
from octkeras.data.phantoms import CLASSES, draw_phantom, write_phantoms
from octkeras.data.prepare import prepare
from octkeras.models import davisnet, hybrid, resnet

STORED = Path(__file__).with_name("stored") / f"v{FORMAT_VERSION}"
TINY = {"weights": None, "size": 64, "epochs": 15, "warmup_epochs": 0, "batch_size": 16}
TINY |= {"learning_rate": 2e-3, "backbone_learning_rate": None, "policy": "float32"}
TINY |= {"coverage": 0.9, "mc_samples": 5, "test_share": 0, "half_weights": True}
RUNS = {
    "davisnet": {"frozen_blocks": 0},
    "compact": {"frozen_blocks": 0},
    "hybrid": {"backbone": "efficientnetv2-b0", "transformer_blocks": 1, "feed_forward": 16}
    | {"trees": 4, "frozen_blocks": 0},
    "baseline": {"half_weights": False},
}


def narrow(patch):
    from keras.src.applications import efficientnet_v2

    patch.setattr(davisnet, "_FILTERS", dict.fromkeys(range(1, 6), 8))
    patch.setattr(resnet, "WIDTH", 4)
    patch.setattr(hybrid, "WIDTH", 16)
    patch.setattr(efficientnet_v2, "round_filters", lambda *args, **kwargs: 8)
    stages = efficientnet_v2.DEFAULT_BLOCKS_ARGS["efficientnetv2-b0"]
    single = [stage | {"num_repeat": 1} for stage in stages]
    patch.setitem(efficientnet_v2.DEFAULT_BLOCKS_ARGS, "efficientnetv2-b0", single)


with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
    narrow(patch)
    data, rng = write_phantoms(Path(scratch, "phantoms"), patients=120), np.random.default_rng(1)
    scans = [prepare(draw_phantom(label, rng), (64, 64))[..., 0] for label in CLASSES * 2]
    scans = np.stack([*scans, rng.integers(256, size=(64, 64), dtype=np.uint8)])
    STORED.mkdir(parents=True)
    np.save(STORED / "scans.npy", scans)
    for recipe, changes in RUNS.items():
        run = octkeras.train(data, STORED / recipe, recipe=recipe, **TINY | changes).path
        shutil.rmtree(run / "tensorboard")
        for name in ("settings.json", "split.csv", "patients.csv"):
            (run / name).write_text((run / name).read_text().replace(scratch, "/data"))
        for kind in ("onnx", "keras"):
            octkeras.predict(run / f"model.{kind}", scans, STORED / f"{recipe}-{kind}.csv")
