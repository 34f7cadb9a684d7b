"""The first layer of every network: from a grey 0-255 scan to what its weights expect."""

from collections.abc import Sequence
from typing import Any

import keras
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
        scans = ops.cast(scans, self.compute_dtype)
        # A channel at a time: broadcasting over a last axis of three is several times slower.
        channels = [
            (scans - 255 * mean) * (1 / (255 * std))
            for mean, std in zip(self.mean, self.std, strict=True)
        ]
        return ops.concatenate(channels, axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"mean": self.mean, "std": self.std}
