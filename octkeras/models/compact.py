"""A small network: DAVis-Net's attention and heads on a trimmed ResNet-18."""

from typing import Any

import keras
from keras import layers

from octkeras.models import resnet
from octkeras.models.cbam import CBAM
from octkeras.models.davisnet import auxiliary_head, main_head
from octkeras.models.framing import framed
from octkeras.models.inheriting import takes_runs
from octkeras.models.pretrained import Weights, load_timm

RESNET18_REPO = "timm/resnet18.tv_in1k"
_MEAN, _STD = 0.449, 0.226  # ImageNet's, averaged over the colours
_BLOCKS = (("conv1", "bn1"), ("layer1",), ("layer2",), ("layer3",), ("layer4",))


@takes_runs
def build_compact(
    classes: int = 4,
    *,
    weights: Weights = "pretrained",
    size: int = 224,
    dropout: float = 0.4,
    frozen_blocks: int = 2,
    crop_to_retina: bool = False,
    standardize: bool = False,
    auxiliary: bool = True,
) -> keras.Model:
    """Build the compact network, which takes and gives what `build_davisnet` does.

    It is a ResNet-18 with a grey stem, and without the last block, which has 40% of the weights.

    Args:
        frozen_blocks: How many of the stem and the four stages are not trained.
        crop_to_retina: Flatten each scan and crop it to its retina, at half the height.
        standardize: Give each scan the same mean and deviation.
    """
    scan = keras.Input((size, size, 1), name="scan")
    x = grey_stem(framed(scan, crop_to_retina=crop_to_retina, standardize=standardize))
    for stage in (1, 2, 3):
        x = resnet.resnet_stage(x, stage, blocks=2)
    x = layers.Identity(name="mid_features")(x)
    mid = CBAM(reduction=8, name="cbam1")(x)
    deep = CBAM(reduction=8, name="cbam2")(resnet.resnet_stage(mid, 4, blocks=1))
    main = main_head(deep, classes, dropout)
    logits = {"main": main, "aux": auxiliary_head(mid, classes)} if auxiliary else main
    model = keras.Model(scan, logits, name="compact")
    for layer in model.layers:
        layer.trainable = not any(map(layer.name.startswith, _BLOCKS[:frozen_blocks]))
    load_timm(model, resnet.timm_names(model), weights, RESNET18_REPO)
    return model


def grey_stem(scan: Any) -> Any:
    """In int8, three colours and a padding before the pool would take a fifth of the time."""
    # Flat while it is scaled: ONNX Runtime takes 0.8 ms to broadcast over a last axis of 1.
    x = layers.Rescaling(1 / (255 * _STD), -_MEAN / _STD, name="scaling")(layers.Flatten()(scan))
    x = layers.Reshape(scan.shape[1:])(x)
    x = layers.ReLU(name="stem_relu")(resnet.conv_bn(x, resnet.WIDTH, 7, 2, "conv1", "bn1"))
    return layers.MaxPooling2D(3, 2, "same", name="stem_pool")(x)
