"""Each explanation beside its peer, and the `explain` command beside a pass of the model.

CAMs are compared with tf-keras-vis on the same network, with maps at the input's size. Compiling
is not timed. They share their processes, so a peak is the highest so far.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import octkeras
from benchmarks.bench import Bench
from benchmarks.interfaces import CLI, ONNX, PYTHON, call
from benchmarks.measuring import Figure, Job, Work, started
from benchmarks.networks import network_of
from benchmarks.table import Row
from octkeras.runs.model_files import resolve

BATCH = 8
CASES = (
    *((method, count) for count in (1, BATCH) for method in ("grad-cam", "grad-cam++")),
    ("attention", BATCH),
    ("score-cam", 1),
)


def rows(bench: Bench) -> Iterator[Row]:
    yield from _maps(bench)
    yield _shap(bench)
    yield from _command(bench)


def _maps(bench: Bench) -> Iterator[Row]:
    scans = bench.prepared(BATCH)
    classes = octkeras.load(bench.model).run([scans])["probabilities"].argmax(axis=1)
    jobs = [
        Job(PYTHON, partial(_ours, bench.keras, scans, classes)),
        Job("tf-keras-vis", partial(_theirs, bench.keras, scans.astype(np.float32), classes)),
    ]
    with started(jobs, bench.rounds) as race:
        for method, count in CASES:
            ours, theirs = race(method, count)
            feature, given = f"explain: {method}", f"{count} scan{'s' * (count > 1)}"
            if method == "attention":
                yield Row(feature, given, ours, replace(theirs, name="a compiled Keras pass"))
                continue
            yield Row(feature, given, ours, _with_likeness(theirs, ours), speed=2)
            if method == "score-cam":
                [graph] = bench.race(Job(ONNX, partial(_in_graph, bench.model, scans[:count])))
                yield Row(feature, given, graph, _with_likeness(theirs, graph), speed=5)


def _with_likeness(theirs: Figure, ours: Figure) -> Figure:
    r = np.corrcoef(ours.result.ravel(), theirs.result.ravel())[0, 1]
    return replace(theirs, name=f"{theirs.name} (maps correlate at {r:.2f})")


def _enlarged(maps: np.ndarray, scans: np.ndarray) -> np.ndarray:
    return np.array([cv2.resize(heat, scans.shape[2:0:-1]) for heat in maps])


def _in_graph(model: str, scans: np.ndarray) -> Work:
    """Score-CAM as `explain` runs it: its masked scans go through the deployed graph."""
    from octkeras.evaluation.explanations import Explainer

    predictor = octkeras.load(model)
    explainer, outputs = Explainer(resolve(model), predictor), predictor.run([scans])

    def work(method: str = "score-cam") -> np.ndarray:
        return _enlarged(explainer.cams(scans, outputs, [method], "features")[method], scans)

    work("grad-cam++")
    return work


def _ours(path: Path, scans: np.ndarray, classes: np.ndarray) -> Work:
    network = network_of(path)

    def work(method: str, count: int) -> object:
        if method == "attention":
            return octkeras.attention_maps(network, scans[:count])
        maps = octkeras.cam(network, scans[:count], method=method, classes=classes[:count])
        return _enlarged(maps, scans)

    work("grad-cam", 1)
    return work


def _theirs(path: Path, scans: np.ndarray, classes: np.ndarray) -> Work:
    network = network_of(path)
    from tf_keras_vis.gradcam import Gradcam
    from tf_keras_vis.gradcam_plus_plus import GradcamPlusPlus
    from tf_keras_vis.scorecam import Scorecam
    from tf_keras_vis.utils.scores import CategoricalScore

    peers = {"grad-cam": Gradcam, "grad-cam++": GradcamPlusPlus, "score-cam": Scorecam}

    def work(method: str, count: int) -> object:
        if method == "attention":
            return network.predict_on_batch(scans[:count])
        return peers[method](network, clone=False)(
            CategoricalScore(classes[:count].tolist()),
            scans[:count],
            penultimate_layer="features",
            seek_penultimate_conv_layer=False,
        )

    work("grad-cam", 1)
    work("attention", BATCH)
    return work


def _shap(bench: Bench) -> Row:
    """A model need not have trees, so some are fitted to the embeddings of a few scans."""
    import xgboost

    outputs = octkeras.load(bench.model).run([bench.prepared(len(bench.smallest))])
    embeddings, settings = outputs["embedding"], octkeras.Settings.of("hybrid")
    classes = len(bench.metadata.classes)
    booster = xgboost.train(
        {"objective": "multi:softprob", "num_class": classes, "max_depth": settings.tree_depth},
        xgboost.DMatrix(embeddings, np.arange(len(embeddings)) % classes),
        settings.trees,
    )
    booster.save_model(path := bench.out("booster.json"))
    ours, theirs = bench.race(
        Job(PYTHON, partial(_shap_values, path, embeddings, ours=True)),
        Job("shap's TreeExplainer", partial(_shap_values, path, embeddings, ours=False)),
    )
    return Row("explain: shap", f"{len(embeddings)} embeddings", ours, theirs)


def _shap_values(path: Path, embeddings: np.ndarray, *, ours: bool) -> Work:
    import shap
    import xgboost

    from octkeras.attribution.shapley import shap_values

    booster = xgboost.Booster(model_file=path)
    explain = partial(shap_values, booster) if ours else shap.TreeExplainer(booster)
    return lambda: explain(embeddings).values


def _command(bench: Bench) -> Iterator[Row]:
    """The whole command, which also draws each map over its scan and writes it as a PNG file."""
    model = bench.accepting_model
    one, both = bench.smallest.only(bench.accepted(model)[:1]), (PYTHON, CLI)
    cases: list[tuple] = [
        ("default", {}, one, both),
        *(("default", {}, *pair) for pair in bench.pairs(bench.jpegs(0.1), bench.volumes(0.1))),
        *(
            (name, {"methods": [name], "internals": False}, one, both if bench.full else [CLI])
            for name in ("grad-cam++", "score-cam")
        ),
    ]
    for name, options, scans, interfaces in cases:
        out = bench.out("explained")
        jobs = [call(way, "explain", model, scans.source, out=out, **options) for way in interfaces]
        floor, figures = bench.against_floor(scans, jobs)
        yield from (Row(f"explain to PNG: {name}", scans, figure, floor) for figure in figures)
