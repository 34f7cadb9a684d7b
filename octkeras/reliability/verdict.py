"""The verdict model: a trunk and a tail in one ordinary `keras.Model`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from zipfile import BadZipFile

import keras

import octkeras.layers  # noqa: F401 (registers the layers that a saved model names)
from octkeras.contract import INPUT, Enhancement, Metadata, OctkerasError
from octkeras.data.examples import Examples
from octkeras.models.graph import cut, join, output_shapes
from octkeras.models.inference import compiled
from octkeras.models.trees import TreeEnsemble
from octkeras.reliability.calibration import adapt_tail
from octkeras.reliability.tail import Tail
from octkeras.runs.settings import Rules


def adapt(
    model: keras.Model,
    *,
    train: Examples,
    validation: Examples,
    calibration: Examples,
    risk: Examples | None = None,
    rules: Rules | None = None,
    features: str = "features",
    embedding: str = "embedding",
    logits: str = "logits",
    reject_on: Sequence[str] = ("mid_features",),
    mc_samples: int = 50,
    enhancement: Enhancement = "none",
) -> keras.Model:
    """Give any trained float32 classifier of 0-255 images the whole verdict.

    Args:
        train: Scans that fitted the weights.
        validation, calibration, risk: Scans of other patients, a different group in each. `risk`
            is needed only with `rules.max_risk`.
        features, embedding, logits: Names of the last spatial map, a vector after it, and the
            layer that gives logits.
        reject_on: Names of the layers that rejection scores. Mid-level maps work best.
        enhancement: What `prepare` did to these scans, so that prediction does it too.

    Returns:
        A model from uint8 `[batch, height, width, 1]` to a dict of `contract.OUTPUTS`. Once saved
        as `.keras`, it is a MODEL for every command.
    """
    size = tuple(model.inputs[0].shape[1:3]) if hasattr(model, "inputs") else ()
    metadata = Metadata(train.classes, size, enhancement, mc_samples=mc_samples)
    names = {"features": features, "embedding": embedding, "logits": logits}
    trunk, tail = split(model, metadata, names=names, reject_on=reject_on)
    adapt_tail(
        tail,
        compiled(trunk),
        rules or Rules(),
        train=train,
        validation=validation,
        calibration=calibration,
        risk=risk,
    )
    return assemble(trunk, tail)


def split(
    model: keras.Model,
    metadata: Metadata,
    *,
    reject_on: Sequence[str],
    unit_length: bool = True,
    trees: TreeEnsemble | None = None,
    names: dict[str, str] | None = None,
) -> tuple[keras.Model, Tail]:
    """A classifier's trunk, and a tail that is yet to be adapted."""
    names = names or {}
    embedding = names.get("embedding", "embedding")
    if not reject_on:
        raise OctkerasError("reject_on must name a layer. Set ood_quantile=none to reject nothing.")
    maps = [name for name in reject_on if name != embedding]
    trunk, head = cut(model, pooled=maps, **names)
    if any(layer.compute_dtype != "float32" for layer in trunk.layers + head.layers):
        raise OctkerasError(
            f"{model.name} uses mixed precision, which ONNX Runtime cannot. Build it again under "
            "the float32 policy, and copy the weights with set_weights()."
        )
    if (count := head.output["logits"].shape[-1]) != len(metadata.classes):
        raise OctkerasError(f"{model.name} has {count} logits for the classes {metadata.classes}.")
    vectors = [f"pooled_{i}" for i in range(len(maps))] + ["embedding"] * (embedding in reject_on)
    metadata = replace(metadata, head="softmax" if trees is None else "trees")
    tail = Tail(head, metadata, trees=trees, reject_on=tuple(vectors), unit_length=unit_length)
    tail.build(output_shapes(trunk))
    return trunk, tail


def assemble(trunk: keras.Model, tail: Tail) -> keras.Model:
    scan = keras.Input(trunk.input_shape[1:], dtype="uint8", name=INPUT)
    return keras.Model(scan, tail(trunk(keras.ops.cast(scan, "float32"))), name="verdict")


def parts(verdict: keras.Model) -> tuple[keras.Model, Tail]:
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
