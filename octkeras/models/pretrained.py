"""Pretrained weights: find a timm checkpoint, and copy it into Keras layers."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
import keras
import numpy as np
from huggingface_hub.utils import tqdm
from safetensors import SafetensorError, safe_open

from octkeras.contract import OctkerasError

type Weights = str | os.PathLike[str] | None
"""`"pretrained"` to download, a path to a local file, or None for a random start."""

_BATCH_NORM = {
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def load_timm(model: keras.Model, names: Mapping[str, str], weights: Weights, repo: str) -> None:
    """Fill the layers that `names` maps to timm's modules, from `weights` or the hub's `repo`."""
    if weights is None:
        return
    with checkpoint(weights, repo) as tensor:
        for name, module in names.items():
            layer = model.get_layer(name)
            for variable in layer.weights:
                variable.assign(to_keras_layout(tensor(f"{module}.{timm_name(variable)}"), layer))


@contextmanager
def checkpoint(weights: str | os.PathLike[str], repo: str) -> Iterator[Callable[[str], np.ndarray]]:
    """Yield a function that reads a tensor by its name, from `weights` or the hub's `repo`."""
    path = _download(repo) if weights == "pretrained" else Path(weights)
    try:
        with safe_open(path, "numpy") as tensors:
            yield tensors.get_tensor
    except (OSError, SafetensorError, ValueError) as error:
        raise OctkerasError(
            f"{path} does not hold the weights of {repo} ({error}). Give that model's "
            "model.safetensors."
        ) from error


def timm_name(variable: keras.Variable) -> str:
    return "weight" if variable.name == "kernel" else _BATCH_NORM.get(variable.name, variable.name)


def to_keras_layout(tensor: np.ndarray, layer: keras.Layer) -> np.ndarray:
    """PyTorch keeps a kernel as `[out, in, h, w]`, and a depthwise one as `[in, 1, h, w]`."""
    if tensor.ndim != 4:
        return tensor
    if isinstance(layer, keras.layers.DepthwiseConv2D):
        return tensor.transpose(2, 3, 0, 1)
    if tensor.shape[1] == 3 and layer.kernel.shape[2] == 1:  # a colour stem, given grey scans
        tensor = tensor.sum(axis=1, keepdims=True)
    return tensor.transpose(2, 3, 1, 0)


class _TerminalBar(tqdm):
    """The hub's own bar, which counts files even into a log."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"disable": None, "leave": False})


def download(repo: str, name: str) -> Path:
    # Not `hf_hub_download`, whose first connection overflows under a very long HF_HUB_ETAG_TIMEOUT.
    folder = huggingface_hub.snapshot_download(repo, allow_patterns=name, tqdm_class=_TerminalBar)
    return Path(folder, name)


def _download(repo: str) -> Path:
    try:
        return download(repo, "model.safetensors")
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise OctkerasError(
            f"The pretrained weights {repo} could not be downloaded from huggingface.co "
            f"({type(error).__name__}). Fetch its model.safetensors elsewhere and pass "
            "`weights=PATH`, or `weights=None` for a random start."
        ) from error
