"""Rewire functional models. No layer is changed."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import layers
from keras.activations import softmax

from octkeras.contract import OctkerasError
from octkeras.models.cbam import CBAM

type Call = Callable[..., Any]
"""`call(layer, *args, **kwargs)` stands in for `layer(*args, **kwargs)`."""


def apply(layer: keras.Operation, *args: Any, **kwargs: Any) -> Any:
    return layer(*args, **kwargs)


def replay(model: keras.Model, inputs: Any, call: Call = apply) -> tuple[Any, dict[str, Any]]:
    """Run the model's layers on `inputs` through `call`, with nested models laid flat.

    Returns the model's outputs, and each layer's (or nested model's) output by name.
    """
    seen: dict[str, Any] = {}

    def visit(layer: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        if isinstance(layer, keras.Sequential | keras.Function):
            outputs = run(layer, args[0])
        else:
            outputs = call(layer, *args, **kwargs)
        seen[layer.name] = outputs
        return outputs

    def run(graph: keras.Model, x: Any) -> Any:
        if isinstance(graph, keras.Sequential):
            for layer in graph.layers:
                x = visit(layer, x)
            return x
        # What `clone_model(call_function=...)` runs, which itself cannot enter a nested model.
        outputs = graph._run_through_graph(x, call_fn=visit)
        return outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs

    return run(model, inputs), seen


def tap(model: keras.Model, names: Sequence[str]) -> tuple[Any, list[Any]]:
    """A fresh grey input to the model, and the named layers' outputs on it."""
    if not isinstance(model, keras.Sequential | keras.Function):
        raise OctkerasError(
            f"{model.name} is a subclassed model, whose layers cannot be told apart. "
            "Build it with the functional API."
        )
    height, width, channels = model.inputs[0].shape[1:]
    if None in (height, width):
        raise OctkerasError(f"{model.name} needs an input of fixed height and width.")
    source = keras.Input((height, width, 1), name="source")
    _, seen = replay(model, layers.concatenate([source] * channels) if channels > 1 else source)
    for name in names:
        if name not in seen:
            raise OctkerasError(
                f"{model.name} has no layer {name!r}. Its layers are {', '.join(seen)}."
            )
    return source, [seen[name] for name in names]


def cut(
    model: keras.Model,
    *,
    features: str = "features",
    embedding: str = "embedding",
    logits: str = "logits",
    pooled: Sequence[str] = (),
) -> tuple[keras.Model, keras.Model]:
    """Cut a classifier at its last spatial map.

    Returns:
        The trunk, from scans to `{"features", "pooled_0", ...}` with a global average of each
        layer in `pooled`, and the head, from features to `{"embedding", "logits"}`.
    """
    scan, (maps, vector, scores, *earlier) = tap(model, [features, embedding, logits, *pooled])
    for name, tensor in zip([features, *pooled], [maps, *earlier], strict=True):
        if len(tensor.shape) != 4:
            raise OctkerasError(
                f"Layer {name!r} must give a spatial map [batch, height, width, channels], "
                f"not {tensor.shape}."
            )
    head = keras.Model(maps, {"embedding": vector, "logits": scores}, name="head")
    last = head.layers[-1]
    if isinstance(last, layers.Softmax) or getattr(last, "activation", None) is softmax:
        raise OctkerasError(f"Layer {logits!r} ends in a softmax. Name a layer that gives logits.")
    outputs = {"features": maps} | {
        f"pooled_{i}": layers.GlobalAveragePooling2D(name=f"pooled_{i}")(x)
        for i, x in enumerate(earlier)
    }
    return keras.Model(scan, outputs, name="trunk"), head


def join(trunk: keras.Model, head: keras.Model) -> keras.Model:
    """Undo `cut`: one flat classifier from scans to logits.

    Its layers are copies, so that each has one `output`, as other tools expect.
    """
    scan = keras.Input(trunk.input_shape[1:], name="scan")
    maps, _ = replay(trunk, scan)
    shared = keras.Model(scan, replay(head, maps["features"])[0]["logits"], name="classifier")
    classifier = keras.models.clone_model(shared)
    classifier.set_weights(shared.get_weights())
    return classifier


def output_shapes(model: keras.Model) -> dict[str, tuple[int, ...]]:
    """`model.output_shape`, which loses the names of a dict."""
    return {name: tensor.shape for name, tensor in model.output.items()}


def backbone_layers(model: keras.Model) -> list[keras.Layer]:
    """The layers that pretraining filled: those with weights before `features`, less the CBAMs."""
    trunk = keras.Model(model.inputs, model.get_layer("features").output)
    return [layer for layer in trunk.layers if layer.weights and not isinstance(layer, CBAM)]
