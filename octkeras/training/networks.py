"""From settings to a network."""

from collections.abc import Callable

import keras

from octkeras.contract import Metadata, OctkerasError
from octkeras.models.baselines import build_baseline
from octkeras.models.compact import build_compact
from octkeras.models.davisnet import build_davisnet
from octkeras.models.hybrid import build_hybrid
from octkeras.models.inference import dtype_policy
from octkeras.models.inheriting import inherit
from octkeras.models.tracing import trace
from octkeras.reliability.tail import Tail
from octkeras.reliability.verdict import split
from octkeras.runs.settings import Settings

_COMMON = ("weights", "size", "dropout")
_FRAMING = ("crop_to_retina", "standardize")
_TRANSFORMER = ("transformer_blocks", "feed_forward", "norm_first", "activation")
_BUILDERS: dict[str, tuple[Callable[..., keras.Model], tuple[str, ...]]] = {
    "davisnet": (build_davisnet, ("frozen_blocks", "width")),
    "hybrid": (build_hybrid, ("backbone", "frozen_blocks", *_TRANSFORMER)),
    "compact": (build_compact, ("frozen_blocks", *_FRAMING)),
    "retina": (build_compact, ("frozen_blocks", *_FRAMING)),
    "baseline": (build_baseline, ("backbone", *_FRAMING)),
}


type Builder = Callable[[int], keras.Model]
"""A user's function from the number of classes to a classifier of 0-255 images."""


def build_network(
    settings: Settings, classes: tuple[str, ...], builder: Builder | None = None
) -> keras.Model:
    """The recipe's network or a user's, with pretrained weights or those of `start_from`."""
    if (builder is None) == (settings.recipe == "custom"):
        raise OctkerasError("The recipe 'custom' goes with `model`, a function that builds one.")
    if builder:
        network = _from_user(builder, len(classes), settings.size)
    else:
        build, names = _BUILDERS[settings.recipe]
        _refuse_idle_settings(settings, names)
        options = {name: getattr(settings, name) for name in (*_COMMON, *names)}
        fresh = {"weights": None} if settings.start_from else {}
        network = build(classes=len(classes), **options | fresh)
    if settings.start_from:
        inherit(network, settings.start_from, classes)
    return network


def in_float32(
    network: keras.Model,
    settings: Settings,
    classes: tuple[str, ...],
    builder: Builder | None = None,
) -> keras.Model:
    """A copy free of mixed precision and of distribution, as export needs."""
    with dtype_policy("float32"):
        copy = build_network(settings.replace(weights=None, start_from=None), classes, builder)
    copy.set_weights(network.get_weights())
    return copy


def split_as_set(
    network: keras.Model, metadata: Metadata, settings: Settings
) -> tuple[keras.Model, Tail]:
    return split(
        trace(network),
        metadata,
        reject_on=settings.reject_on,
        heatmap_on=settings.heatmap_on,
        unit_length=settings.unit_length,
    )


def _from_user(builder: Builder, classes: int, size: int) -> keras.Model:
    model = builder(classes)
    if isinstance(getattr(model, "output", None), dict) and model.output.keys() == {"main", "aux"}:
        return model
    traced = trace(model, (size, size), policy=None)
    if traced.logits.shape[-1] != classes:
        raise OctkerasError(
            f"{model.name} has {traced.logits.shape[-1]} outputs for {classes} classes."
        )
    return traced.model()


def _refuse_idle_settings(settings: Settings, used: tuple[str, ...]) -> None:
    usual = Settings.of(settings.recipe)
    for name in sorted({name for _, names in _BUILDERS.values() for name in names} - set(used)):
        if getattr(settings, name) != getattr(usual, name):
            raise OctkerasError(f"The {settings.recipe} recipe has no use for the setting {name}.")
