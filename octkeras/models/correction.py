"""A new head that corrects an old one's logits, so that few labels can add to what it knows."""

from typing import Any

import keras
import numpy as np
from keras import ops


@keras.saving.register_keras_serializable("octkeras")
class Correction(keras.layers.Layer):
    """From old logits and pooled features to new logits: the old ones, plus a linear term.

    Args:
        parents: For each new class, the old classes whose best logit it starts from.
    """

    def __init__(self, parents: list[list[int]], **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.parents = [list(own) for own in parents]

    def build(self, logits_shape: tuple[Any, ...], pooled_shape: tuple[Any, ...]) -> None:
        self.kernel = self.add_weight((pooled_shape[-1], len(self.parents)), "zeros", name="kernel")
        self.bias = self.add_weight((len(self.parents),), "zeros", name="bias")

    def inherited(self, logits: Any) -> Any:
        """A class without parents starts from the mean logit."""
        count, most = logits.shape[-1], max(1, *map(len, self.parents))
        picks = np.zeros((count, len(self.parents), most), "float32")
        for new, own in enumerate(self.parents):
            for slot, old in enumerate(np.resize(own, most) if own else ()):
                picks[:, new, slot] = np.eye(count)[old] - 1 / count
        picked = ops.matmul(logits, picks.reshape(count, -1))
        return ops.max(ops.reshape(picked, (-1, len(self.parents), most)), axis=-1)

    def call(self, logits: Any, pooled: Any) -> Any:
        return self.inherited(logits) + ops.matmul(pooled, self.kernel) + self.bias

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"parents": self.parents}
