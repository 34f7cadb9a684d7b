"""The verdict model: a trunk and a tail in one ordinary `keras.Model`."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile, is_zipfile

import keras

import octkeras.layers  # noqa: F401 (registers the layers that a saved model names)
from octkeras.contract import INPUT, Metadata, OctkerasError
from octkeras.models.cutting import cut
from octkeras.models.graph import join, output_shapes
from octkeras.models.inference import share_machine
from octkeras.models.tracing import Trace
from octkeras.reliability.probe import LesionMap
from octkeras.reliability.tail import Tail

log = logging.getLogger(__name__)


def split(
    traced: Trace,
    metadata: Metadata,
    *,
    features: str | None = None,
    embedding: str | None = None,
    reject_on: Sequence[str] | None = None,
    heatmap_on: str | None = None,
    unit_length: bool = True,
) -> tuple[keras.Model, Tail]:
    """A classifier's trunk, and a tail that is yet to be adapted. A name left out is found."""
    features = features or traced.last_map()
    reject_on = (traced.middle_map(features),) if reject_on is None else reject_on
    if not reject_on:
        raise OctkerasError("reject_on must name a layer. Set ood_quantile=none to reject nothing.")
    if (count := traced.logits.shape[-1]) != len(metadata.classes):
        raise OctkerasError(f"{traced.name} has {count} logits for the classes {metadata.classes}.")
    maps = [name for name in reject_on if name not in (embedding, "embedding")]
    trunk, head = cut(
        traced, features=features, embedding=embedding, pooled=maps, middle=heatmap_on
    )
    if not any(isinstance(layer, keras.layers.Dropout) and layer.rate for layer in head.layers):
        metadata = replace(metadata, mc_samples=0)
    vectors = [f"pooled_{i}" for i in range(len(maps))] + ["embedding"] * (
        len(maps) < len(reject_on)
    )
    lesion_map = None
    if heatmap_on:
        lesion_map = LesionMap(count, traced.shift(heatmap_on), name="lesion_map")
    tail = Tail(
        head, metadata, reject_on=tuple(vectors), unit_length=unit_length, lesion_map=lesion_map
    )
    tail.build(output_shapes(trunk))
    log.info(
        f"Cut {traced.name} at {features}, a map of {' x '.join(map(str, head.input_shape[1:]))}. "
        f"Rejection scores {' and '.join(reject_on)}. "
        + (
            f"{n} MC dropout samples."
            if (n := metadata.mc_samples)
            else "No dropout, so no MC samples."
        )
    )
    return trunk, tail


def assemble(trunk: keras.Model, tail: Tail) -> keras.Model:
    scan = keras.Input(trunk.input_shape[1:], dtype="uint8", name=INPUT)
    tail = tail.with_parts() if tail.outputs else tail
    # Keras's augmentation layers act unless they are told not to.
    outputs = tail(trunk(keras.ops.cast(scan, "float32"), training=False))
    tail.outputs = tuple(outputs)
    return keras.Model(scan, outputs, name="verdict")


def parts(verdict: keras.Model) -> tuple[keras.Model, Tail]:
    if not _is_verdict(verdict):
        raise OctkerasError(f"{verdict.name} has no reliability layers. Call octkeras.adapt().")
    return verdict.get_layer("trunk"), verdict.get_layer("tail")


def classifier_of(model: keras.Model) -> keras.Model:
    """A verdict model's network with its softmax head, or any other model as it is."""
    if not _is_verdict(model):
        return model
    trunk, tail = parts(model)
    return join(trunk, tail.head)


def _is_verdict(model: keras.Model) -> bool:
    return any(isinstance(layer, Tail) for layer in model.layers)


def load_verdict(path: str | os.PathLike[str]) -> keras.Model:
    """Open a `.keras` verdict model, in Keras's safe mode."""
    share_machine()
    if Path(path).is_file() and not is_zipfile(path):  # Keras would say "File not found"
        raise OctkerasError(f"{path} cannot be opened as a Keras model: it is empty or damaged.")
    try:
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
    except (OSError, ValueError, TypeError, KeyError, BadZipFile) as error:
        cause: BaseException = error
        while cause.__context__ and not isinstance(cause, OctkerasError):
            cause = cause.__context__  # Keras wraps the cause in the whole model's config
        raise OctkerasError(f"{path} cannot be opened as a Keras model: {cause}") from error
    if not _is_verdict(model):
        raise OctkerasError(
            f"{path} is a Keras model without reliability layers. Add them with octkeras.adapt()."
        )
    return model
