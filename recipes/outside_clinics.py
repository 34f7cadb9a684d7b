"""Measure a model on clinics that it never saw: by B-scan, by eye, and its heatmap.

OUTSIDE holds noor/, duke-fluid/, bonn/, heyex-xml/ and heyex-viewer/, each in class folders.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

import octkeras
from octkeras import experiments
from octkeras.data.exports import Listed
from octkeras.data.folders import natural
from octkeras.data.formats.frames import Tags

MEANS = {"AMD": ("CNV", "DRUSEN")}
CLINICS = ("noor", "duke-fluid", "bonn", "heyex-xml", "heyex-viewer")
DUKE_SCANS = 11  # of each eye, in order
NEAR, LEAST_FLUID = 15, 200  # pixels


def by_scan(predictor: octkeras.Predictor, folders: list[Path]) -> None:
    trusts = "Trusted | Trusted as NORMAL | Trusted as another disease"
    print(f"| Clinic | Label | Scans | Rejected | Right | {trusts} |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for folder in folders:
        rows = predictor.predict(folder)
        right, trusted = (
            rows["label"].isin(MEANS.get(folder.name, [folder.name])),
            rows["decision"] == "trust",
        )
        normal = rows["label"] == "NORMAL"
        counts = [
            rows["decision"] == "reject",
            right,
            trusted,
            trusted & normal,
            trusted & ~right & ~normal,
        ]
        cells = [folder.parent.name, folder.name, len(rows), *map(sum, counts)]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def by_eye(predictor: octkeras.Predictor, outside: Path, folders: list[Path]) -> None:
    print("\n| Clinic | Label | Each eye's verdict |\n|---|---|---|")
    for folder in folders:
        scans: object = folder
        if folder.parent == outside / "duke-fluid":
            paths = sorted(folder.iterdir(), key=lambda path: natural(path.name))
            scans = [
                Listed(it, Tags(str(i // DUKE_SCANS)), stated=True) for i, it in enumerate(paths)
            ]
        if folder.parent.name not in ("noor", "octid"):
            eyes = [f"{row['decision']} {row['label']}" for row in predictor.rows(scans, by="eye")]
            print(f"| {folder.parent.name} | {folder.name} | {', '.join(eyes)} |", flush=True)


def heatmap(predictor: octkeras.Predictor, duke: Path) -> None:
    hits = []
    for verdict in predictor.verdicts(duke / "DME"):
        fluid = cv2.imread(duke / "masks" / Path(verdict.scan.path).name, cv2.IMREAD_GRAYSCALE) > 0
        if fluid.sum() >= LEAST_FLUID:
            peak = cv2.resize(verdict.outputs["heatmap"], fluid.shape[::-1]).argmax()
            distances = cv2.distanceTransform(np.uint8(~fluid), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            hits.append(distances.flat[peak] <= NEAR)
    print(f"\nThe heatmap peaks within {NEAR} px of fluid in {sum(hits)} of {len(hits)} scans.")


def main(model: str, outside: Path, octid: Path | None) -> None:
    predictor = octkeras.load(model)
    clinics = [*filter(None, [octid]), *(outside / name for name in CLINICS)]
    folders = [it for clinic in clinics for it in sorted(clinic.glob("*/")) if it.name != "masks"]
    by_scan(predictor, folders)
    by_eye(predictor, outside, folders)
    heatmap(predictor, outside / "duke-fluid")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("outside", type=Path, metavar="OUTSIDE")
    parser.add_argument("--octid", type=Path, metavar="FOLDER")
    experiments.run_script(main, parser)
