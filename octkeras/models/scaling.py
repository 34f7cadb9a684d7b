"""The first layer of every network: from a grey 0-255 scan to what its weights expect."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
CENTRED = {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}


@keras.saving.register_keras_serializable("octkeras")
class ScanScaling(keras.layers.Layer):
    """Turn `[batch, height, width, 1]` in 0-255 into one standardised channel for each `mean`.

    `keras.layers.Normalization` would do, but its constants leave an ONNX export as extra inputs.
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean, self.std = list(mean), list(std)

    def call(self, scans: Any) -> Any:
        # A convolution: ONNX Runtime takes 3 ms a scan to broadcast over so short a last axis.
        mean, std = np.array([self.mean, self.std])
        kernel = ops.cast((1 / (255 * std)).reshape(1, 1, 1, -1), self.compute_dtype)
        scaled = ops.conv(ops.cast(scans, self.compute_dtype), kernel)
        return ops.add(scaled, ops.cast(-mean / std, self.compute_dtype))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"mean": self.mean, "std": self.std}
