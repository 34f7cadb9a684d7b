"""DAVis-Net: VGG16 with two CBAMs and an auxiliary head."""

from functools import partial
from typing import Any

import keras
from keras import layers

from octkeras.models.cbam import CBAM
from octkeras.models.inheriting import takes_runs
from octkeras.models.pretrained import Weights, load_timm
from octkeras.models.scaling import IMAGENET, ScanScaling

VGG16_REPO = "timm/vgg16.tv_in1k"
_FILTERS = {1: 64, 2: 128, 3: 256, 4: 512, 5: 512}
# Where each convolution stands in torchvision's `features` sequence.
_POSITIONS = {1: (0, 2), 2: (5, 7), 3: (10, 12, 14), 4: (17, 19, 21), 5: (24, 26, 28)}
VGG16_NAMES = {
    f"block{block}_conv{number}": f"features.{position}"
    for block, positions in _POSITIONS.items()
    for number, position in enumerate(positions, 1)
}


@takes_runs
def build_davisnet(
    classes: int = 4,
    *,
    weights: Weights = "pretrained",
    size: int = 224,
    dropout: float = 0.4,
    frozen_blocks: int = 2,
    width: float = 1.0,
    auxiliary: bool = True,
) -> keras.Model:
    """Build DAVis-Net: grey scans `[batch, size, size, 1]` in 0-255 to logits `{"main", "aux"}`.

    Args:
        classes: How many classes there are.
        weights: "pretrained" downloads torchvision's VGG16, a path names its `model.safetensors`,
            and None starts at random. A run or "kermany-davisnet" gives that trained network.
        size: Side of the input, at least 32.
        dropout: Rate before the last layer, which MC dropout samples too.
        frozen_blocks: How many of the first VGG blocks are not trained.
        width: Share of VGG16's filters. Only 1.0 has pretrained weights.
        auxiliary: With False, the model gives the main logits alone, as a tensor.

    >>> build_davisnet(weights=None).output["main"].shape
    (None, 4)
    """
    block = partial(vgg_block, frozen_blocks=frozen_blocks, width=width)
    scan = keras.Input((size, size, 1), name="scan")
    x = ScanScaling(**IMAGENET, name="scaling")(scan)
    for number in (1, 2, 3, 4):
        x = block(x, number)
    x = layers.Identity(name="mid_features")(x)
    mid = CBAM(reduction=8, name="cbam1")(x)
    deep = CBAM(reduction=8, name="cbam2")(block(mid, 5))
    main = main_head(deep, classes, dropout)
    logits = {"main": main, "aux": auxiliary_head(mid, classes)} if auxiliary else main
    model = keras.Model(scan, logits, name="davisnet")
    load_timm(model, VGG16_NAMES, weights, VGG16_REPO)
    return model


def vgg_block(x: Any, block: int, *, frozen_blocks: int = 0, width: float = 1.0) -> Any:
    for number in range(1, len(_POSITIONS[block]) + 1):
        x = layers.Conv2D(
            round(_FILTERS[block] * width),
            3,
            padding="same",
            activation="relu",
            kernel_initializer="he_normal",
            trainable=block > frozen_blocks,
            name=f"block{block}_conv{number}",
        )(x)
    return layers.MaxPooling2D(name=f"block{block}_pool")(x)


def main_head(x: Any, classes: int, dropout: float) -> Any:
    x = layers.Identity(name="features")(x)
    x = layers.GlobalAveragePooling2D(name="head_pool")(x)
    for number, units in enumerate((512, 256), 1):
        x = layers.Dense(units, activation="relu", name=f"head_dense{number}")(x)
        # PyTorch's momentum and epsilon. Keras's 0.99 leaves stale statistics on small data.
        x = layers.BatchNormalization(
            momentum=0.9, epsilon=1e-5, synchronized=True, name=f"head_bn{number}"
        )(x)
    return classifier(x, classes, dropout)


def classifier(x: Any, classes: int, dropout: float) -> Any:
    """How every network ends. `embedding` follows the dropout so that trees see its samples."""
    x = layers.Dropout(dropout, name="head_dropout")(x)
    x = layers.Identity(name="embedding")(x)
    return layers.Dense(classes, dtype="float32", name="logits")(x)


def auxiliary_head(x: Any, classes: int) -> Any:
    x = layers.GlobalAveragePooling2D(name="aux_pool")(x)
    x = layers.Dense(128, activation="relu", name="aux_dense")(x)
    return layers.Dense(classes, dtype="float32", name="aux_logits")(x)
