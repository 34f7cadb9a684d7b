"""The focal loss and class weights of both papers."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike


def class_weights(counts: ArrayLike) -> np.ndarray:
    """Inverse-frequency weights, N / (classes x count), from the scans in each class."""
    counts = np.asarray(counts, dtype=float)
    return counts.sum() / (len(counts) * counts)


@keras.saving.register_keras_serializable("octkeras")
class FocalLoss(keras.losses.Loss):
    """`-weight[c] * (1 - p[c]) ** gamma * log(p[c])` on logits, always in float32.

    Labels are class indices `[batch]`, or one-hot or mixed rows `[batch, classes]`. A row
    with several ones is a partial label: the scan is of one of those classes. With
    `gamma=0` this is weighted cross-entropy. The class weights belong here because Keras's
    `class_weight` cannot serve a model with two outputs.

    >>> round(float(FocalLoss(gamma=2.0)(np.array([0]), np.zeros((1, 2)))), 4)  # log(2) / 4
    0.1733
    """

    def __init__(
        self,
        gamma: float = 2.0,
        class_weights: Sequence[float] | np.ndarray | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"name": "focal", **kwargs, "dtype": "float32"})
        self.gamma = gamma
        self.class_weights = None if class_weights is None else [float(w) for w in class_weights]

    def call(self, labels: Any, logits: Any) -> Any:
        classes = logits.shape[-1]
        if len(labels.shape) == 1 or labels.shape[-1] == 1:
            labels = ops.one_hot(ops.cast(ops.reshape(labels, (-1,)), "int32"), classes)
        log_p = ops.log_softmax(logits)
        # Each class of a partial label takes their joint probability, and a share of the weight.
        total = ops.sum(labels, axis=-1, keepdims=True)
        joint = ops.logsumexp(ops.where(labels > 0, log_p, -1e9), axis=-1, keepdims=True)
        log_p, labels = ops.where(total > 1.001, joint, log_p), labels / ops.maximum(total, 1)
        # The floor keeps the gradient finite at p = 1 when gamma is below 1.
        focus = ops.power(ops.maximum(-ops.expm1(log_p), 1e-12), self.gamma)
        weights = ops.convert_to_tensor(self.class_weights or [1.0] * classes, "float32")
        return -ops.sum(weights * labels * focus * log_p, axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"gamma": self.gamma, "class_weights": self.class_weights}


def on_logits(loss: Any, weights: np.ndarray | None) -> Callable[[Any, Any], Any]:
    """Any Keras loss as a function of label rows and logits, which gives each scan's loss."""
    loss = keras.losses.get(loss)
    each = loss.call if isinstance(loss, keras.losses.Loss) else loss
    sparse = "sparse" in getattr(loss, "__name__", type(loss).__name__).lower()
    option = inspect.signature(each).parameters.get("from_logits")
    takes_logits = getattr(loss, "from_logits", option.default if option else True)

    def call(labels: Any, logits: Any) -> Any:
        shares = labels / ops.sum(labels, axis=-1, keepdims=True)
        scores = logits if takes_logits else ops.softmax(logits)
        found = each(ops.argmax(labels, axis=-1) if sparse else shares, scores)
        return found if weights is None else found * ops.sum(shares * weights.astype("float32"), -1)

    return call
