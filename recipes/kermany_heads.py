"""Give a Kermany model its lesion map and its head for other diseases. All else in it stays.

OCTDL's ERM, RVO and VID teach the head. Its other classes are shown as known, or the head would
learn the scanner. DATA is the folder that holds kermany/ and octdl/.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from octkeras import experiments
from octkeras.data.examples import Examples
from octkeras.data.listing import list_dataset
from octkeras.data.loading import load_scans
from octkeras.deploy.calibration import Deployed
from octkeras.deploy.conversion import convert_trunk
from octkeras.deploy.export import run_trunk
from octkeras.deploy.precision import with_precision
from octkeras.models.tracing import trace
from octkeras.reliability.calibration import measurer
from octkeras.reliability.checks import teach_other_disease
from octkeras.reliability.drift import references
from octkeras.reliability.quantiles import quantile
from octkeras.reliability.thresholds import decide
from octkeras.reliability.verdict import classifier_of, load_verdict, parts, split
from octkeras.runs.model_files import resolve
from octkeras.splits.overlap import find_overlap
from octkeras.splits.partition import by_role, classes_of

OTHERS = ("ERM", "RVO", "VID")


def scans_of(folder: Path, size: tuple[int, int], labels: tuple[str, ...]) -> Examples:
    listed = list_dataset(folder)
    loaded = load_scans(listed[listed["label"].isin(labels)], size)
    return Examples.of_table(loaded.pixels, loaded.table, classes_of(labels))


def main(model: str, data: Path, out: Path, level: float, left_out: bool) -> None:
    files = resolve(model)
    settings, verdict = files.run.settings, load_verdict(files.keras)
    old = parts(verdict)[1]
    metadata, size = old.metadata, old.metadata.size
    loaded = load_scans(list_dataset(data / "kermany/train").sort_values("path"), size)
    table = loaded.table.assign(split=find_overlap(loaded.table, [files], data).roles)
    roles = by_role(loaded.pixels, table, metadata.classes)
    train, calibration = roles["train"], roles["calibration"]

    cut = {"reject_on": settings.reject_on, "heatmap_on": "mid_features"}
    trunk, tail = split(trace(classifier_of(verdict)), metadata, features="features", **cut)
    tail.mahalanobis.set_weights(old.mahalanobis.get_weights())
    graph = with_precision(convert_trunk(trunk), metadata.precision, train)
    represent = measurer(tail.represent, run := run_trunk(graph))
    known = [train, scans_of(data / "octdl/train", size, ("AMD", "DME", "NO"))]
    usual = represent(calibration, "Calibration")["summary"]

    def head(labels: tuple[str, ...]) -> tuple:
        spare = scans_of(data / "octdl/train", size, labels)
        probe = teach_other_disease(represent, known, spare)
        return probe, quantile(probe(usual), level, calibration.patients)

    probe, limit = head(OTHERS)
    tail.lesion_map.adapt(represent(train, "Lesion map")["middle"], train.allowed)
    tail = tail.with_parts(other_disease=probe)
    fitted = replace(metadata.fitted, other_disease_threshold=limit)
    scores = decide(fitted, metadata.classes, measurer(tail.measure, run)(calibration, "Sources"))
    tail.set_calibration(replace(fitted, sources=references(calibration, scores)))
    out.mkdir(parents=True, exist_ok=True)
    Deployed(trunk, tail, graph, roles["validation"]).save(out, half=True)

    print("| Class of octdl/test | Flagged | When left out of the teaching |\n|---|--:|--:|")
    for name in OTHERS if left_out else ():
        summary = represent(scans_of(data / "octdl/test", size, (name,)), name)["summary"]
        heads = [(probe, limit), head(tuple(other for other in OTHERS if other != name))]
        counts = [f"{np.sum(it(summary) > above)} of {len(summary)}" for it, above in heads]
        print(f"| {name} | {' | '.join(counts)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, required=True, help="for model.onnx and model.keras")
    parser.add_argument("--level", type=float, default=0.95, help="calibration patients who pass")
    parser.add_argument("--left-out", action="store_true", help="also leave out each class in turn")
    experiments.run_script(main, parser)
