import os
import sys

import numpy as np
import pytest
from filelock import FileLock

import octkeras
from octkeras.cli import prefer_onednn
from octkeras.data.examples import Examples
from octkeras.data.phantoms import CLASSES, draw_phantom, write_phantoms
from octkeras.data.prepare import prepare

prefer_onednn()  # so that Python and the command round alike, on any CPU
# Each test process has a core, and the networks are too small to gain by threads.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """A test's random weights must not depend on which tests ran before it."""
    if keras := sys.modules.get("keras"):
        keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def tiny():
    """Settings under which DAVis-Net learns the phantoms in a few seconds."""
    return {
        "weights": None,
        "width": 0.125,
        "frozen_blocks": 0,
        "size": 64,
        "epochs": 14,
        "batch_size": 16,
        "learning_rate": 1e-3,
        "backbone_learning_rate": None,
        "schedule": "cosine",
        "coverage": 0.9,
        "policy": "float32",
        "mc_samples": 10,
    }


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """`once(name, make)` is a folder that `make` fills once for all test processes."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent

    def folder(name, make):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / name).exists():
                make(shared / name)
        return shared / name

    return folder


@pytest.fixture(scope="session")
def phantoms(once):
    return once("phantoms", lambda out: write_phantoms(out, patients=160, scans_per_patient=2))


@pytest.fixture(scope="session")
def clinic(once):
    """Other people than `phantoms`, under the same patient numbers."""
    return once("clinic", lambda out: write_phantoms(out, patients=120, seed=1))


@pytest.fixture(scope="session")
def run(once, phantoms, tiny):
    """A trained DAVis-Net run. Tests must not change it."""
    return once("tiny", lambda out: octkeras.train(phantoms, out, **tiny))


@pytest.fixture(scope="session")
def examples():
    """64 phantoms of 64 pixels, in memory, one a patient."""
    rng, labels = np.random.default_rng(7), list(CLASSES) * 16
    pixels = np.stack([prepare(draw_phantom(label, rng), (64, 64)) for label in labels])
    return Examples.of(pixels, labels=labels, patients=np.arange(64), classes=CLASSES)


@pytest.fixture(scope="module")
def tiny_hybrid_backbone():
    """Make "efficientnetv2-b0" one narrow block a stage, which builds and trains far sooner."""
    from keras.src.applications.efficientnet_v2 import DEFAULT_BLOCKS_ARGS

    narrow = [
        stage | {"num_repeat": 1, "expand_ratio": min(stage["expand_ratio"], 2)}
        for stage in DEFAULT_BLOCKS_ARGS["efficientnetv2-b0"]
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(DEFAULT_BLOCKS_ARGS, "efficientnetv2-b0", narrow)
        yield
