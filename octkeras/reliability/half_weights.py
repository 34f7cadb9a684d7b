"""Save a verdict model at half the size, with nothing lost after calibration."""

import io
from pathlib import Path
from zipfile import ZipFile

import h5py
import keras
import numpy as np

_WEIGHTS = "model.weights.h5"


def round_kernels(network: keras.Model) -> None:
    """Round the kernels to what float16 holds, before calibration so that it allows for that."""
    for variable in network.weights:
        if variable.ndim > 1:
            variable.assign(_halved(variable.numpy()).astype(variable.dtype))


def save_verdict(model: keras.Model, path: Path, *, half: bool = False) -> None:
    """With `half`, each array that float16 holds exactly is stored so. Keras widens it at load."""
    model.save(path)
    if not half:
        return
    with ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with (
        h5py.File(io.BytesIO(members[_WEIGHTS])) as wide,
        h5py.File(out := io.BytesIO(), "w") as h5,
    ):

        def copy(name: str, item: h5py.HLObject) -> None:
            if isinstance(item, h5py.Group):
                h5.create_group(name)
            else:
                h5[name] = _narrowest(item[()])
            h5[name].attrs.update(item.attrs)

        wide.visititems(copy)
    with ZipFile(path, "w") as archive:
        for name, content in (members | {_WEIGHTS: out.getvalue()}).items():
            archive.writestr(name, content)


def _narrowest(array: np.ndarray) -> np.ndarray:
    if np.ndim(array) < 2 or array.dtype != np.float32:
        return array
    half = _halved(array)
    return half if (half == array).all() else array


def _halved(array: np.ndarray) -> np.ndarray:
    limit = np.finfo(np.float16).max
    return array.clip(-limit, limit).astype(np.float16)
