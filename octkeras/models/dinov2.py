"""DINOv2's small ViT (Oquab et al., 2024), as a teacher for the compact network."""

import os
from typing import Any

import cv2
import keras
import numpy as np
from keras import layers

from octkeras.models.pretrained import Weights, checkpoint
from octkeras.models.scaling import IMAGENET, ScanScaling
from octkeras.models.transformer import LearnedPositions, SelfAttention, gelu

REPO = "facebook/dinov2-small"
WIDTH, BLOCKS, HEADS, PATCH = 384, 12, 6, 14
_PRETRAINED_SIDE = 37  # patches


@keras.saving.register_keras_serializable("octkeras")
class LayerScale(layers.Layer):
    """Multiply each channel by a trained factor."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.factors = self.add_weight(input_shape[-1:], "ones", name="factors")

    def call(self, x: Any) -> Any:
        return x * self.factors


def dinov2(scan: Any, weights: Weights) -> Any:
    """The patch tokens of the last block, as a map."""
    x = layers.Conv2D(WIDTH, PATCH, PATCH, name="patches")(
        ScanScaling(**IMAGENET, name="scaling")(scan)
    )
    grid = x.shape[1:3]
    x = layers.Reshape((-1, WIDTH), name="tokens")(x)
    x = LearnedPositions(name="positions")(layers.ZeroPadding1D((1, 0), name="class_token")(x))
    for block in range(BLOCKS):
        if block == BLOCKS - 2:
            x = _through_map(x, grid)
        x = _block(x, f"layer.{block}")
    x = _as_map(layers.LayerNormalization(epsilon=1e-6, name="layernorm")(x), grid)
    if weights is not None:
        _load(keras.Model(scan, x), weights, grid)
    return x


def _block(x: Any, name: str) -> Any:
    attention = [SelfAttention(HEADS, WIDTH // HEADS, name=f"{name}.attention")]
    mlp = [
        layers.Dense(4 * WIDTH, gelu, name=f"{name}.mlp.fc1"),
        layers.Dense(WIDTH, name=f"{name}.mlp.fc2"),
    ]
    for number, steps in enumerate((attention, mlp), 1):
        update = layers.LayerNormalization(epsilon=1e-6, name=f"{name}.norm{number}")(x)
        for step in (*steps, LayerScale(name=f"{name}.layer_scale{number}")):
            update = step(update)
        x = layers.Add()([x, update])
    return x


def _as_map(tokens: Any, grid: tuple[int, int]) -> Any:
    return layers.Reshape((*grid, WIDTH))(layers.Cropping1D((1, 0))(tokens))


def _through_map(tokens: Any, grid: tuple[int, int]) -> Any:
    """The same tokens, by way of a `mid_features` map."""
    patches = layers.Reshape((-1, WIDTH))(
        layers.Identity(name="mid_features")(_as_map(tokens, grid))
    )
    return layers.Concatenate(axis=1)([layers.Cropping1D((0, patches.shape[1]))(tokens), patches])


def _load(model: keras.Model, weights: str | os.PathLike[str], grid: tuple[int, int]) -> None:
    with checkpoint(weights, REPO) as tensor:

        def pair(module: str) -> list[np.ndarray]:
            return [tensor(f"{module}.weight").T, tensor(f"{module}.bias")]

        kernel, bias = pair("embeddings.patch_embeddings.projection")
        first, rest = np.split(tensor("embeddings.position_embeddings")[0], [1])
        rest = rest.reshape(_PRETRAINED_SIDE, _PRETRAINED_SIDE, WIDTH).transpose(2, 0, 1)
        resized = [
            cv2.resize(plane, grid[::-1], interpolation=cv2.INTER_CUBIC).ravel() for plane in rest
        ]
        own = {
            "patches": [kernel.swapaxes(0, 1), bias],
            "positions": [
                np.vstack([first + tensor("embeddings.cls_token")[0], np.transpose(resized)])
            ],
            "layernorm": pair("layernorm"),
        }
        for layer in (layer for layer in model.layers if layer.weights):
            module = f"encoder.{layer.name}"
            if isinstance(layer, SelfAttention):
                parts = ("attention.query", "attention.key", "attention.value", "output.dense")
                layer.set_weights([x for part in parts for x in pair(f"{module}.{part}")])
            elif isinstance(layer, LayerScale):
                layer.set_weights([tensor(f"{module}.lambda1")])
            else:
                layer.set_weights(own.get(layer.name) or pair(module))
