"""The hybrid: an EfficientNetV2 under a Transformer."""

import keras
from keras import layers

from octkeras.models.davisnet import classifier
from octkeras.models.efficientnet import efficientnet
from octkeras.models.inheriting import takes_runs
from octkeras.models.pretrained import Weights
from octkeras.models.transformer import LearnedPositions, transformer_block

WIDTH = 256


@takes_runs
def build_hybrid(
    classes: int = 4,
    *,
    backbone: str = "efficientnetv2-l",
    weights: Weights = "pretrained",
    size: int = 224,
    dropout: float = 0.38,
    frozen_blocks: int = 5,
    transformer_blocks: int = 4,
    feed_forward: int = 512,
    norm_first: bool = True,
    activation: str = "gelu",
) -> keras.Model:
    """Build the hybrid: grey scans `[batch, size, size, 1]` in 0-255 to logits.

    The XGBoost head is fitted afterwards, on this network's `embedding`.

    Args:
        backbone: "efficientnetv2-l", "efficientnetv2-s" or "efficientnetv2-b0".
        weights: "pretrained" downloads timm's, a path names its `model.safetensors`, and None
            starts at random.
        frozen_blocks: How many of the backbone's first stages are not trained.
        transformer_blocks: With 0, the pooled backbone feeds the classifier directly.
        feed_forward, norm_first, activation: The shape of a Transformer block.
    """
    scan = keras.Input((size, size, 1), name="scan")
    x = layers.Identity(name="features")(efficientnet(scan, backbone, weights, frozen_blocks))
    x = layers.Reshape((x.shape[1] * x.shape[2], x.shape[3]), name="tokens")(x)
    if transformer_blocks:
        x = layers.Dense(WIDTH, name="projection")(x)
        x = LearnedPositions(name="positions")(x)
        for number in range(1, transformer_blocks + 1):
            x = transformer_block(
                x,
                f"transformer{number}",
                feed_forward=feed_forward,
                dropout=dropout,
                norm_first=norm_first,
                activation=activation,
            )
        if norm_first:
            x = layers.LayerNormalization(epsilon=1e-6, name="transformer_norm")(x)
    x = layers.GlobalAveragePooling1D(name="head_pool")(x)
    return keras.Model(scan, classifier(x, classes, dropout), name="hybrid")
