"""Time each CAM beside tf-keras-vis, on the same network and scans, with maps at the input's size.

python benchmarks/cams.py RUN SCANS
"""

import argparse
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tf_keras_vis.gradcam import Gradcam
from tf_keras_vis.gradcam_plus_plus import GradcamPlusPlus
from tf_keras_vis.scorecam import Scorecam
from tf_keras_vis.utils.scores import CategoricalScore
from timing import race, some_scans

import octkeras
from octkeras.reliability.verdict import classifier_of, load_verdict

PEERS = {"grad-cam": Gradcam, "grad-cam++": GradcamPlusPlus, "score-cam": Scorecam}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("scans", help="a folder of scans")
    parser.add_argument("--methods", nargs="+", choices=PEERS, default=list(PEERS))
    args = parser.parse_args()

    predictor = octkeras.load(args.run)
    scans = some_scans(args.scans, predictor, 8)
    classes = predictor.graph(scans)["probabilities"].argmax(axis=1)
    network = classifier_of(load_verdict(args.run / "model.keras"))
    maps = {}

    def ours(method: str, count: int) -> None:
        small = octkeras.cam(network, scans[:count], method=method, classes=classes[:count])
        maps["ours"] = np.array([cv2.resize(heat, scans.shape[1:3]) for heat in small])

    def theirs(method: str, count: int) -> None:
        maps["theirs"] = PEERS[method](network, clone=False)(
            CategoricalScore(classes[:count].tolist()),
            scans[:count].astype(np.float32),
            penultimate_layer="features",
            seek_penultimate_conv_layer=False,
        )

    ours("grad-cam", 1)
    print("| Method | Scans | tf-keras-vis, ms a scan | octkeras | Speed | Correlation of maps |")
    print("|---|--:|--:|--:|--:|--:|")
    for method in args.methods:
        slow = method == "score-cam"
        for count in (1,) if slow else (1, 8):
            jobs = {job.__name__: partial(job, method, count) for job in (theirs, ours)}
            times = race(jobs, rounds=1 if slow else 5, warm_up=not slow)
            r = np.corrcoef(maps["ours"].ravel(), maps["theirs"].ravel())[0, 1]
            print(
                f"| {method} | {count} | {times['theirs'] / count:,.0f} "
                f"| {times['ours'] / count:,.0f} | {times['theirs'] / times['ours']:.2f} "
                f"| {r:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
