"""Class activation maps. The methods differ only in how they weight a layer's channels."""

from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from scipy import special

from octkeras.attribution.attention import uncropper
from octkeras.contract import OctkerasError
from octkeras.models.inference import compiled
from octkeras.models.tracing import trace
from octkeras.reliability.grad_cam import weighted_map
from octkeras.reliability.verdict import classifier_of

Method = Literal["grad-cam", "grad-cam++", "score-cam"]
METHODS: tuple[Method, ...] = ("grad-cam", "grad-cam++", "score-cam")
_BATCH = 8


def cam(
    model: keras.Model,
    scans: np.ndarray,
    *,
    method: Method = "grad-cam",
    layer: str = "features",
    classes: ArrayLike | None = None,
    logits: str | None = None,
) -> np.ndarray:
    """Map what raises a class's logit, as `[scans, rows, columns]` from 0 to 1.

    Args:
        model: A classifier, or a verdict model, whose softmax head is then explained.
        scans: `[scans, height, width, 1]` in 0-255, at the model's size.
        layer: Any layer with a spatial output, such as "cbam1"; by default the last map.
        classes: The index of the class to explain for each scan; by default the predicted one.
        logits: The layer to explain; by default the output, before any softmax.
    """
    return cams(model, scans, (method,), layer=layer, classes=classes, logits=logits)[method]


def cams(
    model: keras.Model,
    scans: np.ndarray,
    methods: tuple[Method, ...],
    *,
    layer: str = "features",
    classes: ArrayLike | None = None,
    logits: str | None = None,
    scorer: Callable[[np.ndarray], np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """`cam` by several methods, which share one forward and backward pass.

    Args:
        scorer: Gives the logits of Score-CAM's masked scans faster than Keras would.
    """
    if unknown := set(methods) - set(METHODS):
        raise OctkerasError(f"method must be one of {', '.join(METHODS)}, not {unknown.pop()!r}.")
    probe = _probe(model, layer, logits)
    wanted = np.broadcast_to(-1 if classes is None else classes, len(scans)).astype(np.int32)
    maps: dict[str, list[np.ndarray]] = {method: [] for method in methods}
    for start in range(0, len(scans), _BATCH):
        batch = scans[start : start + _BATCH].astype(np.float32)
        found = probe.trace(batch, wanted[start : start + _BATCH])
        features, gradients, targets = map(np.asarray, found)
        for method in methods:
            if method == "score-cam":
                each = zip(batch, features, targets, strict=True)
                weights = np.stack(
                    [_score_weights(probe, scorer or probe.logits, *one) for one in each]
                )
            else:
                weights = _GRADIENT_WEIGHTS[method](features, gradients)
            maps[method].append(probe.uncrop(np.asarray(weighted_map(features, weights)), batch))
    return {method: np.concatenate(parts) for method, parts in maps.items()}


def _plus_plus_weights(features: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Chattopadhay et al.'s closed form, in which exp(logit) cancels and so cannot overflow."""
    denominator = 2 + gradients * features.sum(axis=(1, 2), keepdims=True)
    usable = (gradients != 0) & (denominator != 0)
    alphas = np.divide(1, denominator, out=np.zeros_like(gradients), where=usable)
    total = alphas.sum(axis=(1, 2))
    weights = (alphas * np.maximum(gradients, 0)).sum(axis=(1, 2)) / np.where(total == 0, 1, total)
    # A confident model's steep gradients turn totals negative. Where that would leave no map at
    # all, the sign, which says nothing of the class, is dropped.
    blank = np.einsum("nhwc,nc->nhw", features, weights).max(axis=(1, 2)) <= 0
    return np.where(blank[:, None], np.abs(weights), weights)


_GRADIENT_WEIGHTS = {
    "grad-cam": lambda features, gradients: gradients.mean(axis=(1, 2)),
    "grad-cam++": _plus_plus_weights,
}


def _score_weights(
    probe: _Probe,
    logits: Callable[[np.ndarray], np.ndarray],
    scan: np.ndarray,
    features: np.ndarray,
    target: int,
) -> np.ndarray:
    """The class's probability with the scan seen through each channel (Wang et al., 2020)."""
    height, width, _ = scan.shape
    channels = features.shape[-1]
    views = probe.uncrop(features.transpose(2, 0, 1), scan[None])
    rows, columns = views.shape[1:]
    # Corner to corner, as in the method's reference implementations.
    down, across = _stretch(rows, height), _stretch(columns, width)
    scores = np.full(channels, -np.inf, np.float32)
    # A silent channel adds nothing to the map, whatever its weight, so it needs no pass.
    live = np.flatnonzero(np.abs(features).max(axis=(0, 1)) > 0)
    for group in np.array_split(live, max(1, len(live) // _BATCH)) if len(live) else ():
        masks = down @ views[group] @ across.T
        masks -= masks.min(axis=(1, 2), keepdims=True)
        masks /= masks.max(axis=(1, 2), keepdims=True) + 1e-7
        scores[group] = special.log_softmax(logits(scan * masks[..., None]), axis=1)[:, target]
    # In proportion to the probabilities, which a saturated softmax would all round to 0.
    return np.exp(scores - scores.max()) if len(live) else np.zeros_like(scores)


def _stretch(short: int, long: int) -> np.ndarray:
    """The matrix `[long, short]` of linear interpolation."""
    places = np.linspace(0, short - 1, long)[:, None]
    return np.maximum(1 - np.abs(places - np.arange(short)), 0).astype(np.float32)


class _Probe:
    """A model compiled to give one layer's maps and their gradients."""

    def __init__(self, model: keras.Model, layer: str, logits: str | None) -> None:
        traced = trace(classifier_of(model), logits=logits, policy=None)
        maps = traced.spatial(traced.last_map() if layer == "features" else layer)
        scan, scores = traced.source, traced.logits
        self.uncrop = uncropper(traced)
        self.model = keras.Model(scan, [maps, scores])
        self.logits = compiled(keras.Model(scan, scores))
        signature = [tf.TensorSpec(scan.shape), tf.TensorSpec([None], tf.int32)]
        self.trace = tf.function(self._trace, input_signature=signature, autograph=False)

    def _trace(self, scans: tf.Tensor, wanted: tf.Tensor) -> tuple[tf.Tensor, ...]:
        maps, logits = self.model(scans, training=False)
        targets = tf.where(wanted < 0, tf.argmax(logits, -1, tf.int32), wanted)
        [gradients] = tf.gradients(logits * tf.one_hot(targets, logits.shape[-1]), maps)
        return tf.cast(maps, tf.float32), tf.cast(gradients, tf.float32), targets


_probe = lru_cache(maxsize=4)(_Probe)
