"""Start a network from the weights of a run, or of a shipped model."""

import inspect
import os
from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

import keras

from octkeras.contract import OctkerasError
from octkeras.models.correction import Correction
from octkeras.runs.model_files import TRAINED, resolve


def takes_runs[**P](build: Callable[P, keras.Model]) -> Callable[P, keras.Model]:
    """Let a builder's `weights` name a run. Arguments that are left out then take the run's."""
    signature = inspect.signature(build)

    @wraps(build)
    def builder(*args: P.args, **kwargs: P.kwargs) -> keras.Model:
        given: Any = signature.bind(*args, **kwargs).arguments
        source = given.get("weights")
        if source in (None, "pretrained") or not (source in TRAINED or Path(source).is_dir()):
            return build(*args, **kwargs)
        run, earlier = resolve(source).run, _open(source)
        own = vars(run.settings if run else {}) | {"classes": len(earlier[1].metadata.classes)}
        options: Any = {name: own[name] for name in signature.parameters if name in own}
        network = build(**options | given | {"weights": None})  # type: ignore[call-arg]
        same = given.get("classes", own["classes"]) == own["classes"]
        _copy_layers(network, *earlier, earlier[1].metadata.classes if same else (), source)
        return network

    return builder


def inherit(network: keras.Model, source: str, classes: Sequence[str]) -> None:
    """Copy each layer of an earlier model. Classes that it knew keep their own weights."""
    _copy_layers(network, *_open(source), classes, source)


def _open(source: str | os.PathLike[str]) -> tuple[keras.Model, Any]:
    verdict = import_module("octkeras.reliability.verdict")  # late: it is built on these networks
    return verdict.parts(verdict.load_verdict(resolve(source).require_keras("Fine-tuning")))


def _copy_layers(
    network: keras.Model, trunk: keras.Model, tail: Any, classes: Sequence[str], source: object
) -> None:
    if any(isinstance(layer, Correction) for layer in tail.head.layers):
        classes = ()  # its last Dense layer is not of its own classes, so that one starts anew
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
