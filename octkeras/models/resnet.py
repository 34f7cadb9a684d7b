"""ResNet as torchvision and timm build it. Keras's own strides elsewhere, and has no ResNet-18."""

from typing import Any

import keras
from keras import layers

WIDTH = 64
RESNET50_REPO = "timm/resnet50.a1_in1k"
RESNET50_BLOCKS = (3, 4, 6, 3)


def resnet_stem(x: Any) -> Any:
    x = layers.ReLU(name="stem_relu")(conv_bn(x, WIDTH, 7, 2, "conv1", "bn1"))
    x = layers.ZeroPadding2D(1, name="stem_pad")(x)
    return layers.MaxPooling2D(3, 2, name="stem_pool")(x)


def resnet_stage(x: Any, stage: int, *, blocks: int, bottleneck: bool = False) -> Any:
    filters = WIDTH * 2 ** (stage - 1)
    for block in range(blocks):
        name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
        basic = [(filters, 3, stride), (filters, 3, 1)]
        narrow = [(filters, 1, 1), (filters, 3, stride), (4 * filters, 1, 1)]
        y = x
        for i, shape in enumerate(narrow if bottleneck else basic, 1):
            y = layers.ReLU(name=f"{name}.relu{i - 1}")(y) if i > 1 else y
            y = conv_bn(y, *shape, f"{name}.conv{i}", f"{name}.bn{i}")
        if x.shape != y.shape:
            x = conv_bn(x, y.shape[-1], 1, stride, f"{name}.downsample.0", f"{name}.downsample.1")
        x = layers.ReLU(name=f"{name}.relu")(layers.Add(name=f"{name}.add")([x, y]))
    return x


def timm_names(model: keras.Model) -> dict[str, str]:
    """These layers bear timm's own names."""
    ours = ("conv1", "bn1", "layer")
    return {x.name: x.name for x in model.layers if x.weights and x.name.startswith(ours)}


def conv_bn(x: Any, filters: int, kernel: int, stride: int, conv: str, bn: str) -> Any:
    if stride > 1 and kernel > 1:  # PyTorch pads both sides alike, and "same" does not
        x = layers.ZeroPadding2D(kernel // 2, name=f"{conv}.pad")(x)
    padding = "same" if stride == 1 else "valid"
    x = layers.Conv2D(filters, kernel, stride, padding, use_bias=False, name=conv)(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, synchronized=True, name=bn)(x)
