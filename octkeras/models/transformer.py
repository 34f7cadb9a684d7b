"""The hybrid's Transformer. Its dropout is in layers of its own, where MC dropout finds it."""

import math
from typing import Any

import keras
from keras import layers, ops


@keras.saving.register_keras_serializable("octkeras")
def gelu(x: Any) -> Any:
    # erf, not erfc as in Keras's own: ONNX has no Erfc operator.
    return x * (ops.erf(x / math.sqrt(2)) + 1) * 0.5


@keras.saving.register_keras_serializable("octkeras")
class LearnedPositions(layers.Layer):
    """Add a trained vector to each of `[batch, tokens, width]`."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        start = keras.initializers.TruncatedNormal(stddev=0.02)
        self.positions = self.add_weight(input_shape[1:], start, name="positions")

    def call(self, tokens: Any) -> Any:
        return tokens + self.positions


@keras.saving.register_keras_serializable("octkeras")
class SelfAttention(layers.Layer):
    """Multi-head self-attention over `[batch, tokens, width]`.

    It computes what `keras.layers.MultiHeadAttention` does, with matrix products in place of
    the einsums that ONNX Runtime is slow at.
    """

    def __init__(self, heads: int = 16, key_dim: int = 16, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.key_dim = heads, key_dim

    def build(self, input_shape: tuple[int, ...]) -> None:
        inner = self.heads * self.key_dim
        self.query, self.key, self.value = (
            self._dense(name, input_shape[-1], inner) for name in ("query", "key", "value")
        )
        self.project = self._dense("project", inner, input_shape[-1])

    def attention(self, tokens: Any) -> Any:
        """How much each token attends to each, `[batch, heads, tokens, tokens]`."""
        query = self._by_head(self.query(tokens) * self.key_dim**-0.5, (0, 2, 1, 3))
        return ops.softmax(ops.matmul(query, self._by_head(self.key(tokens), (0, 2, 3, 1))))

    def call(self, tokens: Any) -> Any:
        mixed = ops.matmul(self.attention(tokens), self._by_head(self.value(tokens), (0, 2, 1, 3)))
        merged = (-1, tokens.shape[1], self.heads * self.key_dim)
        return self.project(ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), merged))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"heads": self.heads, "key_dim": self.key_dim}

    def _dense(self, name: str, inputs: int, units: int) -> layers.Dense:
        dense = layers.Dense(units, dtype=self.dtype_policy, name=name)
        dense.build((None, None, inputs))
        return dense

    def _by_head(self, x: Any, order: tuple[int, ...]) -> Any:
        return ops.transpose(ops.reshape(x, (-1, x.shape[1], self.heads, self.key_dim)), order)


def transformer_block(
    x: Any, name: str, *, feed_forward: int, dropout: float, norm_first: bool, activation: str
) -> Any:
    def residual(x: Any, part: str, *steps: layers.Layer) -> Any:
        norm = layers.LayerNormalization(epsilon=1e-6, name=f"{name}_{part}_norm")
        update = norm(x) if norm_first else x
        for step in (*steps, layers.Dropout(dropout, name=f"{name}_{part}_dropout")):
            update = step(update)
        x = layers.Add(name=f"{name}_{part}_add")([x, update])
        return x if norm_first else norm(x)

    x = residual(x, "attention", SelfAttention(heads=16, key_dim=16, name=f"{name}_attention"))
    return residual(
        x,
        "mlp",
        layers.Dense(feed_forward, gelu if activation == "gelu" else activation, name=f"{name}_up"),
        layers.Dense(x.shape[-1], name=f"{name}_down"),
    )
