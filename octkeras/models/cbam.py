"""The convolutional block attention module (Woo et al., 2018)."""

from typing import Any

import keras
from keras import layers, ops


@keras.saving.register_keras_serializable("octkeras")
class CBAM(layers.Layer):
    """Reweight a feature map by channel, then by position. The shape stays `[batch, h, w, c]`.

    Args:
        reduction: How many times narrower than the input the channel MLP is.
        kernel_size: Side of the spatial attention's convolution.
        return_attention: Also give the spatial weights, `[batch, h, w]`.

    >>> CBAM(reduction=8)(keras.ops.ones((2, 7, 7, 64))).shape
    TensorShape([2, 7, 7, 64])
    """

    def __init__(
        self,
        reduction: int = 8,
        kernel_size: int = 7,
        *,
        return_attention: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.reduction, self.kernel_size = reduction, kernel_size
        self.return_attention = return_attention

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels = input_shape[-1]
        hidden = max(channels // self.reduction, 1)
        common = {"use_bias": False, "dtype": self.dtype_policy}
        self.squeeze = layers.Dense(hidden, activation="relu", name="squeeze", **common)
        # Attention starts level. From a random start, large activations saturate its sigmoids.
        common["kernel_initializer"] = "zeros"
        self.excite = layers.Dense(channels, name="excite", **common)
        self.locate = layers.Conv2D(1, self.kernel_size, padding="same", name="locate", **common)
        self.squeeze.build((None, channels))
        self.excite.build((None, hidden))
        self.locate.build((*input_shape[:-1], 2))

    def attention(self, features: Any) -> tuple[Any, Any]:
        """The channel weights `[batch, 1, 1, c]` and the spatial weights `[batch, h, w, 1]`."""
        mean, peak = ops.mean(features, axis=(1, 2)), ops.max(features, axis=(1, 2))
        channel = ops.sigmoid(self.excite(self.squeeze(mean)) + self.excite(self.squeeze(peak)))
        channel = ops.expand_dims(ops.expand_dims(channel, 1), 1)
        refined = features * channel
        pooled = [pool(refined, axis=-1, keepdims=True) for pool in (ops.mean, ops.max)]
        return channel, ops.sigmoid(self.locate(ops.concatenate(pooled, axis=-1)))

    def call(self, features: Any) -> Any:
        channel, spatial = self.attention(features)
        output = features * channel * spatial
        return (output, ops.squeeze(spatial, -1)) if self.return_attention else output

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> Any:
        return (input_shape, input_shape[:-1]) if self.return_attention else input_shape

    def copy(self, *, return_attention: bool) -> CBAM:
        """Keras wants as many outputs from each call of one layer, so another number needs this."""
        layer = CBAM.from_config(self.get_config() | {"return_attention": return_attention})
        layer.build_from_config(self.get_build_config())
        layer.set_weights(self.get_weights())
        return layer

    def get_config(self) -> dict[str, Any]:
        names = ("reduction", "kernel_size", "return_attention")
        return super().get_config() | {name: getattr(self, name) for name in names}
