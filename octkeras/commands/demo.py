"""The whole path, on synthetic scans, with no download."""

import logging
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from octkeras.commands.export import export
from octkeras.commands.outcome import Outcome
from octkeras.commands.predict import predict
from octkeras.commands.train import train
from octkeras.contract import OctkerasError
from octkeras.data.phantoms import write_phantoms
from octkeras.data.writing import writing

log = logging.getLogger(__name__)
SMALL = {
    "weights": None,
    "width": 0.125,
    "frozen_blocks": 0,
    "size": 64,
    "epochs": 12,
    "learning_rate": 2e-3,
    "backbone_learning_rate": None,
    "schedule": "cosine",
    "coverage": 0.95,
}


def demo(out: str | os.PathLike[str] = "octkeras-demo") -> Outcome:
    """Draw phantoms, then train, calibrate, export and predict with a narrow DAVis-Net."""
    folder = Path(out)
    new = folder / "new-scans"
    with writing(out):
        with suppress(FileNotFoundError):
            if any(folder.iterdir()):
                raise OctkerasError(f"{out} is not empty. Remove it, or choose another `out`.")
        log.info("Drawing synthetic B-scans.")
        data = write_phantoms(folder / "phantoms", patients=400, scans_per_patient=2)
        write_phantoms(new, patients=20, seed=1)
        noise = np.random.default_rng(0).integers(256, size=(256, 256), dtype=np.uint8)
        Image.fromarray(noise).save(new / "not-a-scan.png")

    run = train(data, folder / "run", **SMALL)  # type: ignore[arg-type]
    log.info("Exporting in int8.")
    model = export(run.path, folder / "int8.onnx", precision="int8").path
    tally = predict(model, new, folder / "verdicts.csv")
    lines = [
        *run.lines,
        f"On 20 new phantoms and one image of noise, {tally.summary().splitlines()[0]}",
        "Phantoms show that the code runs. They say nothing about accuracy on real scans.",
    ]
    return Outcome(path=folder, metadata=run.metadata, metrics=run.metrics, lines=lines)
