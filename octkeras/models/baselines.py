"""The five backbones that DAVis-Net's paper screens, and two teachers, under its common head."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import keras
from keras import applications, layers

from octkeras.contract import OctkerasError
from octkeras.models import davisnet, resnet
from octkeras.models.dinov2 import dinov2
from octkeras.models.efficientnet import efficientnet
from octkeras.models.framing import framed
from octkeras.models.graph import replay
from octkeras.models.inheriting import takes_runs
from octkeras.models.pretrained import Weights, load_timm
from octkeras.models.scaling import CENTRED, IMAGENET, ScanScaling
from octkeras.models.vit import build_vit


@takes_runs
def build_baseline(
    backbone: str = "vgg16",
    classes: int = 4,
    *,
    weights: Weights = "pretrained",
    size: int = 224,
    dropout: float = 0.4,
    crop_to_retina: bool = False,
    standardize: bool = False,
) -> keras.Model:
    """Build a plain classifier: grey scans `[batch, size, size, 1]` in 0-255 to logits.

    Args:
        backbone: "vgg16", "resnet50", "densenet121", "xception", "efficientnetb3",
            "dinov2-small" or "efficientnetv2-s"; or "vit:" and a Hugging Face ViT's name or
            folder, for a linear head.
        weights: "pretrained" downloads ImageNet weights, and None starts at random. A path names
            Keras's `notop.h5` for the third to the fifth, and `model.safetensors` for the others.
        crop_to_retina, standardize: As in `build_compact`.
    """
    if backbone.startswith("vit:"):
        if weights not in ("pretrained", None):
            raise OctkerasError(f"A ViT takes no weights={weights}. Give its folder as vit:FOLDER.")
        if crop_to_retina or standardize:
            raise OctkerasError("A ViT takes neither crop_to_retina nor standardize.")
        source = backbone.removeprefix("vit:")
        return build_vit(source, classes, pretrained=bool(weights), size=size, dropout=dropout)
    if backbone not in BACKBONES:
        raise OctkerasError(f"backbone must be one of {', '.join(BACKBONES)}, not {backbone!r}.")
    scan = keras.Input((size, size, 1), name="scan")
    x = framed(scan, crop_to_retina=crop_to_retina, standardize=standardize)
    logits = screening_head(BACKBONES[backbone](x, weights), classes, dropout)
    return keras.Model(scan, logits, name=backbone)


def screening_head(x: Any, classes: int, dropout: float) -> Any:
    x = layers.Identity(name="features")(x)
    x = layers.GlobalAveragePooling2D(name="head_pool")(x)
    x = layers.Dropout(dropout, name="pool_dropout")(x)
    x = layers.Dense(256, activation="relu", name="head_dense")(x)
    return davisnet.classifier(x, classes, dropout)


def _vgg16(scan: Any, weights: Weights) -> Any:
    x = ScanScaling(**IMAGENET, name="scaling")(scan)
    for block in (1, 2, 3, 4):
        x = davisnet.vgg_block(x, block)
    x = davisnet.vgg_block(layers.Identity(name="mid_features")(x), 5)
    load_timm(keras.Model(scan, x), davisnet.VGG16_NAMES, weights, davisnet.VGG16_REPO)
    return x


def _resnet50(scan: Any, weights: Weights) -> Any:
    x = resnet.resnet_stem(ScanScaling(**IMAGENET, name="scaling")(scan))
    for stage, blocks in enumerate(resnet.RESNET50_BLOCKS, 1):
        x = layers.Identity(name="mid_features")(x) if stage == 4 else x
        x = resnet.resnet_stage(x, stage, blocks=blocks, bottleneck=True)
    network = keras.Model(scan, x)
    load_timm(network, resnet.timm_names(network), weights, resnet.RESNET50_REPO)
    return x


def _application(
    build: Callable[..., keras.Model],
    scaling: Mapping[str, Sequence[float]],
    mid: str,
    scan: Any,
    weights: Weights,
) -> Any:
    source = "imagenet" if weights == "pretrained" else weights and os.fspath(weights)
    try:
        network = build(include_top=False, weights=source, input_shape=(*scan.shape[1:3], 3))
    except Exception as error:  # Keras reports a failed download as a bare Exception
        raise OctkerasError(
            f"{build.__name__} could not be built with weights={weights}: {error} Pass "
            "weights=PATH to Keras's notop.h5 file, or weights=None for a random start."
        ) from error

    def rewire(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        # EfficientNet's own scaling is right only for weights="imagenet", not for the same file.
        if isinstance(layer, layers.Rescaling | layers.Normalization):
            return args[0]
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.9
        x = layer(*args, **kwargs)
        return layers.Identity(name="mid_features")(x) if layer.name == mid else x

    return replay(network, ScanScaling(**scaling, name="scaling")(scan), rewire)[0]


BACKBONES: dict[str, Callable[[Any, Weights], Any]] = {
    "vgg16": _vgg16,
    "resnet50": _resnet50,
    "densenet121": partial(_application, applications.DenseNet121, IMAGENET, "pool4_relu"),
    "xception": partial(_application, applications.Xception, CENTRED, "block13_sepconv1_act"),
    "efficientnetb3": partial(
        _application, applications.EfficientNetB3, IMAGENET, "block6a_expand_activation"
    ),
    "dinov2-small": dinov2,
    "efficientnetv2-s": lambda scan, weights: efficientnet(scan, "efficientnetv2-s", weights, 0),
}
