"""Trust, refer or reject, by the rules of both papers."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops
from numpy.typing import ArrayLike

from octkeras.contract import Reason
from octkeras.reliability.adaptable import Adaptable
from octkeras.reliability.quantiles import quantile


@keras.saving.register_keras_serializable("octkeras")
class Triage(Adaptable):
    """Give each scan a `decision` and a `reason`, int32 `[batch]`, as `octkeras.contract` codes.

    It takes a dict of `probabilities`, `prediction_set`, `entropy`, `mc_std` and `ood_score`. A
    scan is rejected if it is unlike the training scans. It is referred unless its set holds its
    label alone, its entropy and spread are low, and its label is not always referred.

    Args:
        max_spread: The largest `mc_std` that is trusted, or None for any.
        always_refer: Indices of the classes that are never trusted.
    """

    def __init__(
        self, *, max_spread: float | None = 0.15, always_refer: Sequence[int] = (), **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.max_spread, self.always_refer = max_spread, tuple(always_refer)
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
        label = top_class(scores["probabilities"])
        members = ops.cast(scores["prediction_set"], "float32")
        allowed = [float(c not in self.always_refer) for c in range(label.shape[-1])]
        max_spread = math.inf if self.max_spread is None else self.max_spread
        # Each rule says what passes, so that a NaN passes none.
        passes = {
            Reason.UNLIKE_TRAINING: scores["ood_score"] <= self.max_ood_score,
            Reason.EMPTY_SET: ops.sum(members, axis=-1) > 0,
            Reason.AMBIGUOUS_SET: ops.sum(members * (1 - label), axis=-1) < 1,
            Reason.HIGH_ENTROPY: scores["entropy"] <= self.max_entropy,
            Reason.HIGH_SPREAD: scores["mc_std"] <= max_spread,
            Reason.ALWAYS_REFERRED: ops.sum(label * ops.convert_to_tensor(allowed), axis=-1) > 0,
        }
        reason = ops.zeros_like(scores["entropy"], "int32")
        for code, passed in reversed(passes.items()):
            reason = ops.where(passed, reason, int(code))
        rejected = ops.equal(reason, int(Reason.UNLIKE_TRAINING))
        decision = ops.cast(reason > 0, "int32") + ops.cast(rejected, "int32")
        return {"decision": decision, "reason": reason}

    def get_config(self) -> dict[str, Any]:
        own = {"max_spread": self.max_spread, "always_refer": self.always_refer}
        return super().get_config() | own


def top_class(scores: Any) -> Any:
    """The best class of each row, one-hot. `ops.argmax` on floats does not convert to ONNX."""
    _, best = ops.top_k(scores, 1)
    return ops.cast(ops.equal(best, ops.arange(scores.shape[-1], dtype="int32")), "float32")
