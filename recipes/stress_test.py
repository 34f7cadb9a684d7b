"""Measure a model on test scans: as they are, harmlessly changed, damaged, and beside other images.

These are the figures of a model's card. Nothing is fitted.
"""

import argparse

import cv2
import numpy as np
from scipy import stats

import octkeras
from octkeras import experiments

HARMLESS = {
    "Re-saved at JPEG quality 70": lambda x: cv2.imdecode(
        cv2.imencode(".jpg", x, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], cv2.IMREAD_GRAYSCALE
    ),
    "Halved": lambda x: cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "Mirrored": lambda x: cv2.flip(x, 1),
    "10% darker": lambda x: cv2.convertScaleAbs(x, alpha=0.9),
    "10% brighter": lambda x: cv2.convertScaleAbs(x, alpha=1.1),
}
DAMAGE = {
    "Upside down": lambda x: cv2.flip(x, 0),
    "Blurred, with a sigma of 5 px": lambda x: cv2.GaussianBlur(x, (0, 0), 5),
    "Shuffled into noise": lambda x: (
        np.random.default_rng(0).permutation(x.ravel()).reshape(x.shape)
    ),
    "Blank, of any grey": lambda x: np.full_like(x, int(x.sum()) % 256),
}


def main(model: str, data: str, foreign: str | None, other_scanner: str | None) -> None:
    predictor = octkeras.load(model)
    print("| Scans | Measure | Result (95% interval) |\n|---|---|--:|")

    def show(*cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    plain = experiments.trial(predictor, data)
    show("As they are", "Right", plain.share(plain.right))
    show("", "Label in the prediction set", plain.share(plain.covered))
    show("", "Trusted", plain.share(plain.trusted))
    show("", "Right when trusted", plain.share(plain.right, among=plain.trusted))
    show("", "Rejected", plain.share(plain.rejected))
    for name, change in HARMLESS.items():
        changed = experiments.trial(predictor, data, change)
        show(name, "Rejected", changed.share(changed.rejected))
    for name, change in DAMAGE.items():
        damaged = experiments.trial(predictor, data, change)
        show(name, "Trusted", damaged.share(damaged.trusted))
    if foreign:
        decisions = predictor.predict(foreign)["decision"]
        count, total = (decisions == "reject").sum(), (decisions != "error").sum()
        low, high = 100 * np.array(stats.binomtest(count, total).proportion_ci())
        result = f"{count} of {total}, {count / total:.0%} ({low:.1f} to {high:.1f})"
        show("Not OCT", "Rejected", result)
    if other_scanner:
        other = experiments.trial(predictor, other_scanner)
        show("Another scanner", "Wrong and trusted", other.share(other.trusted & ~other.right))
        for label in sorted(set(other.labels)):
            measures = {"rejected": other.rejected, "trusted": other.trusted}
            if set(label.split("|")) <= set(predictor.metadata.classes):
                measures["right, rejected or not"] = other.right
            for name, hits in measures.items():
                show(
                    "",
                    f"{label.replace('|', ' or ')}: {name}",
                    other.share(hits, among=other.labels == label),
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("data", metavar="DATA", help="labelled images of unseen patients")
    parser.add_argument("--foreign", metavar="FOLDER", help="images that are not OCT")
    parser.add_argument("--other-scanner", metavar="DATA", help="labelled images from another")
    experiments.run_script(main, parser)
