"""Time the whole verdict at batch 1, beside a bare forward pass and beside Keras with MAPIE.

python benchmarks/verdict.py RUN SCANS [--also int8.onnx ...]
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np
import onnx
import tensorflow as tf
from mapie.classification import SplitConformalClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from timing import race, show, some_scans

import octkeras
from octkeras.deploy.conversion import convert_trunk
from octkeras.deploy.exporting import run_trunk
from octkeras.deploy.sessions import open_session
from octkeras.models.graph import replay
from octkeras.reliability.verdict import classifier_of, load_verdict

BARE = "Bare forward pass, Keras's own ONNX export"


def bare_export(network: keras.Model, path: Path, scan: np.ndarray) -> Callable[[], object]:
    network(scan)
    network.export(path, format="onnx", verbose=False)
    session = open_session(path)
    return partial(session.run, None, {session.get_inputs()[0].name: scan.astype(np.float32)})


def bare_conversion(network: keras.Model, scan: np.ndarray) -> Callable[[], object]:
    whole = convert_trunk(keras.Model(network.input, {"logits": network.output}))
    return partial(run_trunk(whole), scan)


def without_heatmap(path: Path, scan: np.ndarray) -> Callable[[], object]:
    """The same file, less every node that only the heatmap needs."""
    model = onnx.load(path)
    tail = model.graph.node[-1]
    body = next(attribute.g for attribute in tail.attribute if attribute.name == "body")
    del model.graph.output[-1], tail.output[-1], body.output[-1]
    needed, kept = {output.name for output in body.output}, []
    for node in reversed(body.node):
        if needed & set(node.output):
            needed |= set(node.input)
            kept.insert(0, node)
    del body.node[:]
    body.node.extend(kept)
    return partial(open_session(model.SerializeToString()).run, None, {"scan": scan})


def by_hand(network: keras.Model, samples: int, scans: np.ndarray) -> Callable[[], object]:
    """What users do without this package: a full pass for each dropout sample, then MAPIE."""

    def dropout_on(layer: keras.Layer, *args: object, **kwargs: object) -> object:
        on = isinstance(layer, keras.layers.Dropout) and layer.noise_shape is None
        return layer(*args, **kwargs | ({"training": True} if on else {}))

    forward = tf.function(lambda x: tf.nn.softmax(replay(network, x, dropout_on)[0]))
    classes = network.output.shape[-1]

    class Given(ClassifierMixin, BaseEstimator):
        """Hands MAPIE probabilities that were computed already, so that no pass is repeated."""

        classes_ = np.arange(classes)

        def fit(self, *_: object) -> "Given":
            return self

        def __sklearn_is_fitted__(self) -> bool:
            return True

        def predict_proba(self, p: np.ndarray) -> np.ndarray:
            return p

        def predict(self, p: np.ndarray) -> np.ndarray:
            return p.argmax(axis=1)

    held_out = np.random.default_rng(0).dirichlet(np.ones(classes), 200)
    mapie = SplitConformalClassifier(Given(), 0.99).conformalize(held_out, held_out.argmax(1))
    scan = scans[:1].astype(np.float32)
    forward(scan)
    return lambda: mapie.predict_set(np.mean([forward(scan) for _ in range(samples)], axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("scans", help="a folder of scans")
    parser.add_argument("--also", nargs="+", default=[], help="other exports of the run")
    parser.add_argument(
        "--bare",
        choices=("keras", "converter"),
        default="keras",
        help="converter, for EfficientNetV2-L, which Keras cannot export within 24 GB",
    )
    args = parser.parse_args()

    predictors = [octkeras.load(model) for model in (args.run, *args.also)]
    scan = some_scans(args.scans, predictors[0], 1)
    network = classifier_of(load_verdict(args.run / "model.keras"))
    baseline = BARE if args.bare == "keras" else "Bare forward pass, this package's converter"
    with tempfile.TemporaryDirectory() as folder:
        if args.bare == "keras":
            jobs = {baseline: bare_export(network, Path(folder, "bare.onnx"), scan)}
        else:
            jobs = {baseline: bare_conversion(network, scan)}
    for predictor in predictors:
        jobs[f"Whole verdict, {predictor.metadata.precision}"] = partial(predictor.graph, scan)
    jobs["The run's verdict without its heatmap"] = without_heatmap(args.run / "model.onnx", scan)
    times = race(jobs, rounds=8, calls=6)

    samples = predictors[0].metadata.mc_samples
    slow = {f"{samples} Keras passes, then MAPIE": by_hand(network, samples, scan)}
    show(times | race(slow, rounds=3, warm_up=False), baseline)


if __name__ == "__main__":
    main()
