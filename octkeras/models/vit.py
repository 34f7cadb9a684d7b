"""A Vision Transformer from Hugging Face, through KerasHub, for comparison with RETFound."""

import importlib.util
import json
from pathlib import Path
from types import ModuleType

import keras
from keras import layers

from octkeras.contract import OctkerasError
from octkeras.models.davisnet import classifier
from octkeras.models.pretrained import download
from octkeras.models.scaling import ScanScaling
from octkeras.private_api import restore_mask_functions


def build_vit(
    source: str, classes: int, *, pretrained: bool, size: int, dropout: float
) -> keras.Model:
    """A linear head on the mean patch token, as RETFound is fine-tuned.

    Args:
        source: A Transformers ViT's name on the hub, or its folder. Its own preprocessor's mean
            and deviation scale the input.
    """
    keras_hub = _keras_hub()
    local, name = Path(source).is_dir(), "preprocessor_config.json"
    try:
        path = Path(source, name) if local else download(source, name)
        scaling = json.loads(path.read_bytes())
        preset = source if local else f"hf://{source}"
        vit = keras_hub.models.ViTBackbone.from_preset(preset, load_weights=pretrained)
    except Exception as error:  # the hub's client and KerasHub each have errors of their own
        raise OctkerasError(
            f"{source} cannot be opened as a Transformers ViT ({error}). Give a folder with "
            f"config.json, {name} and model.safetensors."
        ) from error
    if size != vit.image_shape[0]:
        raise OctkerasError(f"{source} was made for size={vit.image_shape[0]}, not {size}.")

    scan, side = keras.Input((size, size, 1), name="scan"), size // vit.patch_size[0]
    tokens = vit(ScanScaling(scaling["image_mean"], scaling["image_std"], name="scaling")(scan))
    patches = layers.Cropping1D((1, 0), name="without_class_token")(tokens)
    x = layers.Reshape((side, side, -1), name="mid_features")(patches)  # its blocks are one layer
    x = layers.Identity(name="features")(x)
    x = layers.GlobalAveragePooling2D(name="head_pool")(x)
    return keras.Model(scan, classifier(x, classes, dropout), name="vit")


def _keras_hub() -> ModuleType:
    if importlib.util.find_spec("keras_hub") is None:
        raise OctkerasError(
            'A ViT needs an extra. In your clone of octkeras, run: pip install ".[vit]"'
        )
    restore_mask_functions()
    return importlib.import_module("keras_hub")
