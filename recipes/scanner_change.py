"""What `calibrate` does, and cannot do, when the scanner changes.

The new scanner is simulated. DATA is what the model was trained on: its validation and calibration
patients, who set no weight, are scanned again and recalibrate it. The patients of TEST only judge.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

import octkeras
from octkeras import experiments
from octkeras.data.decoding import map_scans
from octkeras.data.listing import list_dataset
from octkeras.data.loading import load_scans
from octkeras.data.writing import write_rows
from octkeras.runs.model_files import resolve
from octkeras.splits.partition import split_dataset


def rescan(scan: np.ndarray) -> np.ndarray:
    """A cheaper device: less sharp in depth, with coarser speckle and a paler display curve."""
    rng = np.random.default_rng(int(scan.sum()))
    soft = cv2.GaussianBlur(scan / 255, (0, 0), sigmaX=0.5, sigmaY=2)
    speckle = cv2.resize(rng.gamma(12, 1 / 12, (248, 256)), scan.shape[::-1])
    return cv2.convertScaleAbs((soft * speckle) ** 0.75, alpha=255)


def rescan_held_out(data: str, settings: octkeras.Settings, folder: Path) -> Path:
    table = split_dataset(load_scans(list_dataset(data), (32, 32)).table, **settings.shares()).table
    table = table[table["split"].isin(["validation", "calibration"])]
    paths = [str(folder / f"{row}.png") for row in table.index]
    for path, scan in zip(paths, map_scans(table, lambda scan: rescan(scan.pixels)), strict=True):
        cv2.imwrite(path, scan)
    rows = table.assign(path=paths).to_dict("records")
    write_rows(folder / "clinic.csv", rows, ["path", "label", "patient"])
    return folder / "clinic.csv"


def main(model: str, data: str, test: str) -> None:
    if (run := resolve(model).run) is None:
        raise octkeras.OctkerasError(f"{model} does not know its split. Give its run folder.")
    print("| Model | Right | Label in the set | Rejected | Trusted | Right when trusted |")
    print("|---|--:|--:|--:|--:|--:|")

    def show(name: str, which: str | Path) -> None:
        found = experiments.trial(octkeras.load(which), test, rescan)
        shares = map(found.share, (found.right, found.covered, found.rejected, found.trusted))
        cells = (name, *shares, found.share(found.right, among=found.trusted))
        print(f"| {' | '.join(cells)} |", flush=True)

    show("As it is", model)
    with tempfile.TemporaryDirectory() as scratch:
        clinic = rescan_held_out(data, run.settings, Path(scratch))
        for name, refit in (("`calibrate`", False), ("With `--refit-rejection`", True)):
            out = Path(scratch, f"run-{refit}")
            show(name, octkeras.calibrate(model, clinic, out, refit_rejection=refit).path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="RUN")
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("test", metavar="TEST")
    experiments.run_script(main, parser)
