"""Trust, refer or reject, by the rules of both papers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops
from numpy.typing import ArrayLike

from octkeras.reliability.adaptable import Adaptable
from octkeras.reliability.quantiles import quantile
from octkeras.reliability.rules import triage


@keras.saving.register_keras_serializable("octkeras")
class Triage(Adaptable):
    """Give each scan its `decision`, `reason` and `familiar`, as `octkeras.contract` has them.

    It takes a dict of `probabilities`, `prediction_set`, `entropy`, `mc_std` and `ood_score`. A
    scan is rejected if it is unlike the training scans. It is referred unless its set holds its
    label alone, its entropy and spread are low, and its label is not always referred.

    Args:
        max_spread: The largest `mc_std` that is trusted, or None for any.
        always_refer: Indices of the classes that are never trusted.
        added_classes: Indices of those that are not referred as an unknown disease.
        limits: Thresholds of further scores, named as in `contract.Calibration`. With an
            `unreadable_threshold`, an unfamiliar scan is referred in place of being rejected.
        trusts_unfamiliar: It is not even referred for that.
    """

    def __init__(
        self,
        *,
        max_spread: float | None = 0.15,
        always_refer: Sequence[int] = (),
        added_classes: Sequence[int] = (),
        limits: Mapping[str, float] | None = None,
        trusts_unfamiliar: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.max_spread, self.always_refer = max_spread, tuple(always_refer)
        self.added_classes = tuple(added_classes)
        self.limits, self.trusts_unfamiliar = dict(limits or {}), trusts_unfamiliar
        self.max_entropy = self.add_weight((), "zeros", name="max_entropy")
        self.max_ood_score = self.add_weight((), "zeros", name="max_ood_score")
        self.built = True

    def adapt(
        self,
        entropy: ArrayLike,
        ood_score: ArrayLike,
        patients: ArrayLike | None = None,
        *,
        entropy_quantile: float | None = 0.75,
        ood_quantile: float | None = 0.97,
    ) -> None:
        """Put the two thresholds at quantiles of calibration scans. None turns a rule off."""
        for threshold, scores, level in (
            (self.max_entropy, entropy, entropy_quantile),
            (self.max_ood_score, ood_score, ood_quantile),
        ):
            threshold.assign(math.inf if level is None else quantile(scores, level, patients))
        self.adapted = True

    def call(self, scores: dict[str, Any]) -> dict[str, Any]:
        self.require_adapted()
        return triage(
            ops,
            scores,
            top_class(scores["probabilities"]),
            max_entropy=self.max_entropy,
            max_ood_score=self.max_ood_score,
            **self._rules(),
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._rules()

    def _rules(self) -> dict[str, Any]:
        names = ("max_spread", "always_refer", "added_classes", "limits", "trusts_unfamiliar")
        return {name: getattr(self, name) for name in names}


def top_class(scores: Any) -> Any:
    """The best class of each row, one-hot. `ops.argmax` on floats does not convert to ONNX."""
    _, best = ops.top_k(scores, 1)
    return ops.cast(ops.equal(best, ops.arange(scores.shape[-1], dtype="int32")), "float32")
