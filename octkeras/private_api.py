"""Every use of a private part of Keras, TensorFlow or tf2onnx, each guarded by a test."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np


def run_through_graph(model: keras.Function, inputs: Any, call: Callable[..., Any]) -> Any:
    """What `clone_model(call_function=...)` runs, which itself cannot enter a nested model."""
    return model._run_through_graph(inputs, call_fn=call)


def process_tf_graph(graph: Any, **options: Any) -> Any:
    """tf2onnx's converter without the freezing that its public functions begin with."""
    from tf2onnx import tfonnx, utils

    def less_one(context: Any, node: Any, name: str, arguments: list[str]) -> None:
        """Exact GELU needs 1 - Erf and CELU Exp - 1, for which ONNX has no one operator."""
        one = context.make_const(utils.make_name("one"), np.ones((), np.float32)).output[0]
        inner = context.make_node("Erf" if node.type == "Erfc" else "Exp", node.input).output[0]
        context.replace_inputs(node, [one, inner] if node.type == "Erfc" else [inner, one])
        node.type = "Sub"

    handlers = dict.fromkeys(("Erfc", "Expm1"), (less_one, ()))
    converted = tfonnx.process_tf_graph(graph, custom_op_handlers=handlers, **options)
    converted.topological_sort(converted.get_nodes())
    return converted


def set_op_determinism(enabled: bool) -> None:
    """TensorFlow's public function can only turn it on."""
    from tensorflow.python.framework import config

    (config.enable_op_determinism if enabled else config.disable_op_determinism)()


class Adam(keras.optimizers.Adam):
    """Keras's Adam, with two of its insides opened.

    Attributes:
        summed: The gradients that it is given are already summed over the replicas.
    """

    summed = False

    def index_of(self, variable: Any) -> int:
        return self._get_variable_index(variable)

    def _all_reduce_sum_gradients(self, pairs: Any) -> Any:
        return pairs if self.summed else super()._all_reduce_sum_gradients(pairs)


def restore_mask_functions() -> None:
    """KerasHub 0.32 imports these two from where Keras kept them before 3.16."""
    from keras.src import backend
    from keras.src.backend.common import masking

    backend.get_keras_mask, backend.set_keras_mask = masking.get_keras_mask, masking.set_keras_mask
