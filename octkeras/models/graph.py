"""Rewire functional models. No layer is changed."""

from collections.abc import Callable
from typing import Any

import keras
from keras import layers

from octkeras.models.cbam import CBAM
from octkeras.private_api import run_through_graph

CUT = "last_map"
"""Marks where a verdict's classifier was cut."""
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
        outputs = run_through_graph(graph, x, visit)
        return outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs

    return run(model, inputs), seen


def join(trunk: keras.Model, head: keras.Model) -> keras.Model:
    """Undo `cut`: one flat classifier from scans to logits.

    Its layers are copies, so that each has one `output`, as other tools expect.
    """

    def plainly(layer: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        if layer.name == CUT:  # of a verdict that was made from a joined classifier
            return args[0]
        if isinstance(layer, CBAM) and layer.return_attention:
            return [layer.copy(return_attention=False)(*args)] * 2  # the second is not used
        return layer(*args, **kwargs)

    scan = keras.Input(trunk.input_shape[1:], name="scan")
    maps, _ = replay(trunk, scan, plainly)
    features = layers.Identity(name=CUT)(maps["features"])
    shared = keras.Model(scan, replay(head, features, plainly)[0]["logits"], name="classifier")
    classifier = keras.models.clone_model(shared)
    classifier.set_weights(shared.get_weights())
    return classifier


def output_shapes(model: keras.Model) -> dict[str, tuple[int, ...]]:
    """`model.output_shape`, which loses the names of a dict."""
    return {name: tensor.shape for name, tensor in model.output.items()}
