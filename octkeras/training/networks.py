"""From settings to a network."""

from collections.abc import Callable

import keras

from octkeras.contract import OctkerasError
from octkeras.models.baselines import build_baseline
from octkeras.models.compact import build_compact
from octkeras.models.davisnet import build_davisnet
from octkeras.models.hybrid import build_hybrid
from octkeras.reliability.verdict import load_verdict, parts
from octkeras.runs.model_files import resolve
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


def build_network(settings: Settings, classes: tuple[str, ...]) -> keras.Model:
    """The recipe's network, with pretrained weights or those of `settings.start_from`."""
    build, names = _BUILDERS[settings.recipe]
    _refuse_idle_settings(settings, names)
    options = {name: getattr(settings, name) for name in (*_COMMON, *names)}
    if settings.start_from is None:
        return build(classes=len(classes), **options)
    network = build(classes=len(classes), **options | {"weights": None})
    _inherit(network, settings.start_from, classes)
    return network


def in_float32(network: keras.Model, settings: Settings, classes: tuple[str, ...]) -> keras.Model:
    """A copy free of mixed precision and of distribution, as export needs."""
    copy = build_network(settings.replace(weights=None, start_from=None), classes)
    copy.set_weights(network.get_weights())
    return copy


def _refuse_idle_settings(settings: Settings, used: tuple[str, ...]) -> None:
    usual = Settings.of(settings.recipe)
    for name in sorted({name for _, names in _BUILDERS.values() for name in names} - set(used)):
        if getattr(settings, name) != getattr(usual, name):
            raise OctkerasError(f"The {settings.recipe} recipe has no use for the setting {name}.")


def _inherit(network: keras.Model, source: str, classes: tuple[str, ...]) -> None:
    """Copy each layer of an earlier model. Classes that it knew keep their own weights."""
    trunk, tail = parts(load_verdict(resolve(source).require_keras("Fine-tuning")))
    earlier = {layer.name: layer.get_weights() for layer in trunk.layers + tail.head.layers}
    for layer in network.layers:
        if not layer.weights or layer.name.startswith("aux_"):  # a verdict has no auxiliary head
            continue
        own, given = layer.get_weights(), earlier.get(layer.name, [])
        if layer.name == "logits" and given and given[0].shape[0] == own[0].shape[0]:
            for new, old in zip(own, given, strict=True):
                for name in set(classes) & set(tail.metadata.classes):
                    new[..., classes.index(name)] = old[..., tail.metadata.classes.index(name)]
            given = own
        if [w.shape for w in own] != [w.shape for w in given]:
            raise OctkerasError(
                f"{source} is a {tail.metadata.architecture} model whose layer {layer.name} does "
                "not fit this network. Use the recipe and network settings that made it."
            )
        layer.set_weights(given)
