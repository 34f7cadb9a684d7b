"""EfficientNetV2 from Keras, with timm's weights."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import keras
from keras import layers

from octkeras.contract import OctkerasError
from octkeras.models.graph import replay
from octkeras.models.pretrained import Weights, load_timm
from octkeras.models.scaling import CENTRED, IMAGENET, ScanScaling


class Variant(NamedTuple):
    build: Callable[..., keras.Model]
    repo: str
    scaling: Mapping[str, Sequence[float]]


VARIANTS = {
    "efficientnetv2-l": Variant(
        keras.applications.EfficientNetV2L, "timm/tf_efficientnetv2_l.in21k", CENTRED
    ),
    "efficientnetv2-s": Variant(
        keras.applications.EfficientNetV2S, "timm/tf_efficientnetv2_s.in21k_ft_in1k", CENTRED
    ),
    "efficientnetv2-b0": Variant(
        keras.applications.EfficientNetV2B0, "timm/tf_efficientnetv2_b0.in1k", IMAGENET
    ),
}

_BLOCK = re.compile(r"block(?P<stage>\d)(?P<letter>[a-z])_(?P<part>.+)")
_ENDS = {"stem_conv": "conv_stem", "stem_bn": "bn1", "top_conv": "conv_head", "top_bn": "bn2"}
# timm's names for the parts of its three kinds of block.
_PLAIN = {"project_conv": "conv", "project_bn": "bn1"}
_FUSED = {
    "expand_conv": "conv_exp",
    "expand_bn": "bn1",
    "project_conv": "conv_pwl",
    "project_bn": "bn2",
}
_INVERTED = _FUSED | {
    "expand_conv": "conv_pw",
    "dwconv2": "conv_dw",
    "bn": "bn2",
    "se_reduce": "se.conv_reduce",
    "se_expand": "se.conv_expand",
    "project_bn": "bn3",
}


def efficientnet(scan: Any, backbone: str, weights: Weights, frozen_blocks: int) -> Any:
    """The last map of an EfficientNetV2 on `scan`. Its BatchNorm layers never train."""
    if backbone not in VARIANTS:
        raise OctkerasError(f"backbone must be one of {', '.join(VARIANTS)}, not {backbone!r}.")
    build, repo, scaling = VARIANTS[backbone]
    shape = (*scan.shape[1:3], 3)
    network = build(include_top=False, include_preprocessing=False, weights=None, input_shape=shape)
    load_timm(network, timm_names(network), weights, repo)
    if weights is None:
        _damp_residuals(network)
    for layer in network.layers:
        # A BatchNorm that is not trainable keeps its statistics, even inside `fit`.
        fixed = isinstance(layer, layers.BatchNormalization)
        layer.trainable = not fixed and _stage(layer.name) > frozen_blocks
    return replay(network, ScanScaling(**scaling, name="scaling")(scan), _rewire)[0]


def timm_names(network: keras.Model) -> dict[str, str]:
    """The timm module of each layer with weights."""
    present = [layer.name for layer in network.layers if layer.weights]
    names = dict(_ENDS)
    for match in filter(None, map(_BLOCK.fullmatch, present)):
        stage, letter, part = match.groups()
        block = f"block{stage}{letter}"
        fused = _FUSED if f"{block}_expand_conv" in present else _PLAIN
        parts = _INVERTED if f"{block}_dwconv2" in present else fused
        names[match[0]] = f"blocks.{int(stage) - 1}.{ord(letter) - ord('a')}.{parts[part]}"
    return names


def _damp_residuals(network: keras.Model) -> None:
    """With random weights and fixed BatchNorm, 70 full-sized residual sums would explode."""
    for layer in network.layers:
        if isinstance(layer, layers.Add):
            gamma = network.get_layer(layer.name.replace("_add", "_project_bn")).gamma
            gamma.assign(gamma * 0.1)


def _stage(name: str) -> float:
    """The stem goes with block 1, and the top comes after every block."""
    if match := _BLOCK.fullmatch(name):
        return int(match["stage"])
    return 1 if name.startswith("stem") else 8


def _rewire(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
    # Pooling that keeps its axes lets ONNX hold every map channels-first; a Reshape would not.
    if layer.name.endswith("se_squeeze"):
        return layers.GlobalAveragePooling2D(keepdims=True, name=layer.name)(*args)
    if layer.name.endswith("se_reshape"):
        return args[0]
    if layer.name == "block6a_expand_activation":  # the last map before the final halving
        return layers.Identity(name="mid_features")(layer(*args))
    return layer(*args, **kwargs)
