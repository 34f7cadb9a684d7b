"""A small network: DAVis-Net's attention and heads on a ResNet-18."""

import keras
from keras import layers

from octkeras.models import resnet
from octkeras.models.cbam import CBAM
from octkeras.models.davisnet import auxiliary_head, main_head
from octkeras.models.pretrained import Weights, load_timm
from octkeras.models.scaling import IMAGENET, ScanScaling


def build_compact(
    classes: int = 4,
    *,
    weights: Weights = "pretrained",
    size: int = 224,
    dropout: float = 0.4,
    frozen_blocks: int = 2,
) -> keras.Model:
    """Build the compact network, which takes and gives what `build_davisnet` does."""
    scan = keras.Input((size, size, 1), name="scan")
    x = resnet.resnet_stem(ScanScaling(**IMAGENET, name="scaling")(scan))
    for stage in (1, 2, 3):
        x = resnet.resnet_stage(x, stage, depth=18)
    x = layers.Identity(name="mid_features")(x)
    mid = CBAM(reduction=8, name="cbam1")(x)
    deep = CBAM(reduction=8, name="cbam2")(resnet.resnet_stage(mid, 4, depth=18))
    logits = {"main": main_head(deep, classes, dropout), "aux": auxiliary_head(mid, classes)}
    model = keras.Model(scan, logits, name="compact")
    blocks = ["conv1", "bn1", *(f"layer{stage}" for stage in (1, 2, 3, 4))]
    for layer in model.layers:
        if frozen_blocks and layer.name.startswith(tuple(blocks[: frozen_blocks + 1])):
            layer.trainable = False
    load_timm(model, resnet.timm_names(model), weights, resnet.REPOS[18])
    return model
