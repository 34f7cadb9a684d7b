"""The verdict beside what users do without it: a Keras pass for each dropout sample, then MAPIE."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.bench import Bench, onnx_of
from benchmarks.features.verdict import described, forward_job
from benchmarks.interfaces import ONNX
from benchmarks.measuring import Job, Work
from benchmarks.networks import network_of
from benchmarks.table import Row


def rows(bench: Bench) -> Iterator[Row]:
    samples = bench.metadata.mc_samples
    by_hand = partial(_by_hand, bench.keras, samples, bench.prepared(1).astype(np.float32))
    ours, rival = bench.race(
        forward_job(bench, ONNX, onnx_of(bench.model)),
        Job(f"{samples} Keras passes, then MAPIE", by_hand),
    )
    yield Row(f"mapie: {described(bench.model)}", "1 scan", ours, rival)


def _by_hand(path: Path, samples: int, scan: np.ndarray) -> Work:
    network = network_of(path)
    import keras
    import tensorflow as tf
    from mapie.classification import SplitConformalClassifier
    from sklearn.base import BaseEstimator, ClassifierMixin

    from octkeras.models.graph import replay

    def dropout_on(layer: keras.Layer, *args: object, **kwargs: object) -> object:
        on = isinstance(layer, keras.layers.Dropout) and layer.noise_shape is None
        return layer(*args, **kwargs | ({"training": True} if on else {}))

    forward = tf.function(lambda x: tf.nn.softmax(replay(network, x, dropout_on)[0]))
    classes = network.output.shape[-1]

    class Given(ClassifierMixin, BaseEstimator):
        """Hands MAPIE probabilities that were computed already, so that no pass is repeated."""

        classes_ = np.arange(classes)

        def fit(self, *_: object) -> Given:
            return self

        def __sklearn_is_fitted__(self) -> bool:
            return True

        def predict_proba(self, p: np.ndarray) -> np.ndarray:
            return p

        def predict(self, p: np.ndarray) -> np.ndarray:
            return p.argmax(axis=1)

    held_out = np.random.default_rng(0).dirichlet(np.ones(classes), 200)
    mapie = SplitConformalClassifier(Given(), 0.99).conformalize(held_out, held_out.argmax(1))
    forward(scan)
    return lambda: mapie.predict_set(np.mean([forward(scan) for _ in range(samples)], axis=0))
