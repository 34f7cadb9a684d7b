"""Take labelled scans from a `tf.data` data set, for a network of the user's."""

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np

from octkeras.contract import Enhancement, OctkerasError
from octkeras.data.examples import Examples
from octkeras.data.prepare import prepare


def from_dataset(
    dataset: Any, role: str, classes: Sequence[str], size: tuple[int, int], enhancement: Enhancement
) -> tuple[Examples, bool]:
    """Read `(images, labels)` or `(images, labels, patients)`, in batches or not.

    Returns:
        The scans, and whether they came with patients. Without, each is its own patient.
    """
    if int(dataset.cardinality()) == -1:
        raise OctkerasError(f"The {role} data set repeats for ever. Leave out its repeat().")
    pixels, labels, patients, brightest = [], [], [], 0.0
    for image, label, *rest in _unbatched(dataset.as_numpy_iterator(), role):
        brightest = max(brightest, float(image.max()))
        if image.min() < -0.5 or brightest > 256:
            brightest = 0
            break
        grey: np.ndarray = image.astype(np.float32)
        grey = cv2.cvtColor(grey, cv2.COLOR_RGB2GRAY) if image.shape[2:] == (3,) else grey
        pixels.append(prepare(np.rint(grey).clip(0, 255).astype(np.uint8), size, enhancement))
        labels.append(_plain(label.argmax() if label.size > 1 else label.item()))
        if rest and rest[0].dtype.kind != "f":  # a float would be a sample weight
            patients.append(str(_plain(rest[0].item())))
    if brightest < 16:
        raise OctkerasError(
            f"The {role} data set holds no images of 0-255. Give them unscaled, and pass the step "
            "that scales them as `scaling`."
        )
    ids = patients or [f"{role} scan {i}" for i in range(len(pixels))]
    return Examples.of(np.stack(pixels), labels=labels, patients=ids, classes=classes), bool(
        patients
    )


def _unbatched(elements: Iterable[Any], role: str) -> Iterable[Sequence[np.ndarray]]:
    for element in elements:
        if not isinstance(element, tuple) or len(element) not in (2, 3):
            raise OctkerasError(f"The {role} data set must give (images, labels[, patients]).")
        for one in zip(*element, strict=True) if element[0].ndim == 4 else [element]:
            yield [np.asarray(part) for part in one]


def _plain(value: Any) -> int | str:
    return value.decode() if isinstance(value, bytes) else int(value)
