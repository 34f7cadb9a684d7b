"""Lay any Keras classifier out flat, from a grey scan to its logits, to see where it can be cut."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import activations, layers, ops

from octkeras.contract import OctkerasError
from octkeras.models.cbam import CBAM
from octkeras.models.graph import CUT, replay
from octkeras.models.inference import dtype_policy

type Tensor = keras.KerasTensor
type Scaling = Callable[[Any], Any]
"""From images of 0-255 to what a model takes, in Keras layers or `keras.ops`."""
_SHAPING = (layers.Identity, layers.Dropout, layers.Flatten, layers.Reshape)
_SQUASHING = (activations.softmax, activations.sigmoid, activations.log_softmax)


class Step(NamedTuple):
    layer: keras.Operation
    inputs: list[Tensor]
    output: Any


@dataclass(frozen=True, eq=False)
class Trace:
    """The steps from `source` that lead to `logits`, in order, and every output by its name."""

    name: str
    source: Tensor
    logits: Tensor
    steps: list[Step]
    named: dict[str, Any]

    def model(self) -> keras.Model:
        return keras.Model(self.source, self.logits, name=self.name)

    def tensor(self, name: str) -> Tensor:
        if name not in self.named:
            raise OctkerasError(
                f"{self.name} has no layer {name!r}. Its layers are {', '.join(self.named)}."
            )
        return self.named[name]

    def spatial(self, name: str) -> Tensor:
        if len((tensor := self.tensor(name)).shape) != 4:
            raise OctkerasError(
                f"Layer {name!r} must give a spatial map [batch, height, width, channels], "
                f"not {tensor.shape}."
            )
        return tensor

    def passages(self) -> list[Step]:
        """The steps through whose output every path to the logits goes."""
        last_use = {id(x): i for i, step in enumerate(self.steps) for x in step.inputs}
        found, reach = [], last_use.get(id(self.source), 0)
        for i, step in enumerate(self.steps):
            uses = [last_use[id(x)] for x in keras.tree.flatten(step.output) if id(x) in last_use]
            if reach <= i and isinstance(step.output, keras.KerasTensor):
                found.append(step)
            reach = max([reach, *uses])
        return found

    def last_map(self) -> str:
        """The last spatial map that the logits alone depend on, before any dropout on it."""
        maps = self._maps()
        if not maps:
            raise OctkerasError(f"{self.name} has no spatial map to cut at. Name it: `features`.")
        return next((name for name in (CUT, "features") if name in maps), maps[-1])

    def middle_map(self, last: str) -> str:
        """The last map that is finer than `last`, or else `last` itself."""
        rows = self.named[last].shape[1]
        finer = [name for name in self._maps() if self.named[name].shape[1] >= 2 * rows - 1]
        return "mid_features" if "mid_features" in self.named else [last, *finer][-1]

    def embedding(self) -> Tensor:
        """What the last layer with weights takes, unless that is still a map."""
        if "embedding" in self.named:
            return self.named["embedding"]
        weighted = [step for step in self.steps if getattr(step.layer, "weights", ())]
        vector = weighted[-1].inputs[0] if weighted else self.logits
        return vector if np.prod(vector.shape[1:-1]) == 1 else self.logits

    def shift(self, name: str) -> float:
        """How far, in cells, a map shows things below their place, as uneven padding makes it."""
        grids: dict[int, tuple[float, float]] = {}  # the stride, and the first cell's centre
        for layer, inputs, output in _leading_to(self.spatial(name), self.steps):
            stride, centre = grids.get(id(inputs[0]), (1, 0))
            window = getattr(layer, "pool_size", getattr(layer, "kernel_size", None))
            if isinstance(layer, layers.ZeroPadding2D):
                centre -= layer.padding[0][0] * stride
            elif isinstance(window, tuple) and len(window) == 2:
                step = layer.strides[0]
                padding = max((output.shape[1] - 1) * step + window[0] - inputs[0].shape[1], 0) // 2
                stride, centre = stride * step, centre + ((window[0] - 1) / 2 - padding) * stride
            grids |= dict.fromkeys(map(id, keras.tree.flatten(output)), (stride, centre))
        return ((stride - 1) / 2 - centre) / stride

    def _maps(self) -> list[str]:
        return [
            layer.name
            for layer, _, x in self.passages()
            if len(x.shape) == 4
            and min(x.shape[1:3]) > 1
            and self.named.get(layer.name) is x
            and not isinstance(layer, layers.Dropout | layers.ZeroPadding2D)
        ] or [name for name in (CUT, "features") if name in self.named]


def trace(
    model: keras.Model,
    size: tuple[int, ...] | None = None,
    *,
    scaling: Scaling | None = None,
    logits: str | None = None,
    policy: str | None = "float32",
) -> Trace:
    """Call the model's layers anew, without a last softmax. The model is not changed.

    Args:
        size: The height and width, for a model that does not fix them.
        logits: The layer to end at; by default the model's output, or the "main" one of several.
        policy: A layer with another dtype policy is copied into this one. None copies none.
    """
    height, width, channels = input_shape(model, size)
    source = keras.Input((height, width, 1), name="source")
    x = layers.concatenate([source] * channels, name="grey_to_colour") if channels > 1 else source
    x = x if scaling is None else scaling(x)
    if not isinstance(model, keras.Sequential | keras.Function):
        model = _functional(model, x.shape)
    whole = keras.Model(source, x) if x is not source else None
    recorder = _Recorder(policy)
    x = replay(whole, source, recorder)[0] if whole else source
    outputs, named = replay(model, x, recorder)
    named |= {step.layer.name: step.output for step in recorder.steps}
    found = Trace(model.name, source, source, recorder.steps, named)
    end = found.tensor(logits) if logits else _main(outputs)
    end = _before_squashing(end, recorder)
    return Trace(model.name, source, end, _leading_to(end, recorder.steps), named)


def trace_head(head: keras.Model) -> Trace:
    """The steps of a model from features to logits, as they are."""
    source, recorder = keras.Input(head.input_shape[1:]), _Recorder(None)
    logits, named = replay(head, source, recorder)
    return Trace(head.name, source, logits, _leading_to(logits, recorder.steps), named)


def input_shape(model: keras.Model, size: tuple[int, ...] | None = None) -> tuple[int, int, int]:
    inputs = getattr(model, "inputs", None)
    built = (model.get_build_config() or {}).get("input_shape") or (None, None, None, 1)
    shape = tuple(inputs[0].shape if inputs else built)
    if len(inputs or ()) > 1 or len(shape) != 4 or shape[3] not in (1, 3):
        raise OctkerasError(
            f"{model.name} must take one batch of images [batch, height, width, 1 or 3]."
        )
    height, width = shape[1:3] if None not in shape[1:3] else size or (None, None)
    if height is None or width is None:
        raise OctkerasError(f"{model.name} has no fixed height and width. Pass `size`.")
    return height, width, shape[3]


def backbone_layers(model: keras.Model) -> list[keras.Layer]:
    """The layers that pretraining filled: those with weights before the last map, less CBAMs."""
    traced = trace(model, policy=None)
    steps = _leading_to(traced.named[traced.last_map()], traced.steps)
    return [it for it, _, _ in steps if getattr(it, "weights", ()) and not isinstance(it, CBAM)]


class _Recorder:
    """A `Call` that notes each step. A layer of another policy, or a namesake, is copied."""

    def __init__(self, policy: str | None) -> None:
        self.policy = policy
        self.steps: list[Step] = []
        self._used: dict[int, keras.Operation] = {}
        self._names: set[str] = set()

    def __call__(self, layer: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        if (used := self._used.get(id(layer))) is None:
            used, name = layer, layer.name
            while name in self._names:
                name += "_again"
            own = layer.dtype_policy.name if isinstance(layer, keras.Layer) else self.policy
            if name != layer.name or self.policy not in (None, own):
                used = _copy(layer, args, kwargs, self.policy or own, name=name)
            self._used[id(layer)] = used
            self._names.add(name)
        kwargs.pop("training", None)
        output = used(*args, **kwargs)
        inputs = [x for x in keras.tree.flatten((args, kwargs)) if isinstance(x, keras.KerasTensor)]
        self.steps.append(Step(used, inputs, output))
        return output


def _copy(layer: keras.Operation, args: Any, kwargs: Any, policy: Any, **changes: Any) -> Any:
    """The layer in a dtype policy, with its weights."""
    config = layer.get_config() | changes
    if not isinstance(layer, keras.Layer):
        return type(layer).from_config(config)
    if isinstance(layer, layers.Lambda):  # whose config would have to be unpickled
        return layers.Lambda(
            layer.function, arguments=layer.arguments, name=config["name"], dtype=policy
        )
    with dtype_policy(policy):  # for the layers that it makes itself
        copy = type(layer).from_config(config | {"dtype": policy})
        copy(*args, **kwargs)
    copy.set_weights(layer.get_weights())
    return copy


def _functional(model: keras.Model, shape: tuple[int, ...]) -> keras.Model:
    images = keras.Input(shape[1:])
    try:
        return keras.Model(images, model.call(images), name=model.name)
    except (TypeError, ValueError) as error:
        raise OctkerasError(
            f"{model.name} is a subclassed model whose call() uses more than Keras layers and "
            "keras.ops. Build it with the functional API."
        ) from error


def _main(outputs: Any) -> Tensor:
    if isinstance(outputs, dict):
        outputs = outputs.get("main", outputs.get("logits", outputs))
    return keras.tree.flatten(outputs)[0]


def _leading_to(end: Tensor, steps: list[Step]) -> list[Step]:
    needed, found = {id(end)}, []
    for step in reversed(steps):
        if any(id(x) in needed for x in keras.tree.flatten(step.output)):
            needed.update(map(id, step.inputs))
            found.append(step)
    return found[::-1]


def _before_squashing(end: Tensor, record: _Recorder) -> Tensor:
    """Logits `[batch, classes]`, given a model's output. One unit stands for two classes."""
    for layer, inputs, _ in reversed(_leading_to(end, record.steps)):
        activation = getattr(layer, "activation", None)
        is_plain = isinstance(layer, layers.Activation)
        if type(layer).__name__ in ("Softmax", "Sigmoid") or (
            is_plain and activation in _SQUASHING
        ):
            end = inputs[0]
        elif activation in _SQUASHING:
            linear = _copy(
                layer, inputs, {}, "float32", name=f"{layer.name}_logits", activation="linear"
            )
            end = record(linear, *inputs)
        elif isinstance(layer, _SHAPING) or (is_plain and activation is activations.linear):
            continue
        break
    if len(end.shape) != 2:
        end = record(layers.Flatten(dtype="float32", name="flat_logits"), end)
    if end.shape[-1] == 1:
        two = layers.Dense(2, use_bias=False, dtype="float32", name="two_logits")
        two.build(end.shape)
        two.set_weights([ops.array([[-0.5, 0.5]])])
        end = record(two, end)
    return end
