"""TensorFlow's gradient operators in ONNX's terms. Grad-CAM needs them, and tf2onnx has none."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto
from tf2onnx.utils import make_name

type Op = Callable[..., str]
"""`op("Mul", a, b)` adds a node, and gives its output's name. An input may be a number."""

# Each takes TensorFlow's two inputs in order, and gives the two factors of the gradient.
_FACTORS: dict[str, Callable[[Op, str, str], tuple[str, str]]] = {
    "ReluGrad": lambda op, dy, x: (dy, op("Cast", op("Greater", x, 0), to=TensorProto.FLOAT)),
    "RsqrtGrad": lambda op, y, dy: (dy, op("Mul", op("Mul", y, y), op("Mul", y, -0.5))),
    "SqrtGrad": lambda op, y, dy: (dy, op("Div", 0.5, y)),
    "SigmoidGrad": lambda op, y, dy: (dy, op("Mul", y, op("Sub", 1, y))),
    "TanhGrad": lambda op, y, dy: (dy, op("Sub", 1, op("Mul", y, y))),
}


def _convert(graph: Any, node: Any, name: str, arguments: list[str]) -> None:
    def constant(value: float) -> str:
        return graph.make_const(make_name("constant"), np.array(value, np.float32)).output[0]

    def op(kind: str, *inputs: str | float, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else constant(x) for x in inputs]
        return graph.make_node(kind, names, attributes).output[0]

    graph.replace_inputs(node, list(_FACTORS[node.type](op, *node.input)))
    node.type = "Mul"


def _sum_to_bias(graph: Any, node: Any, name: str, arguments: list[str]) -> None:
    """Keras adds two vectors of one scan with BiasAdd, so a skip connection needs this."""
    axes = np.arange(graph.get_rank(node.input[0]) - 1, dtype=np.int64)
    graph.replace_inputs(node, [node.input[0], graph.make_const(make_name("axes"), axes).output[0]])
    node.type = "ReduceSum"
    node.set_attr("keepdims", 0)


HANDLERS: dict[str, tuple[Callable[..., None], list[str]]] = {
    **dict.fromkeys(_FACTORS, (_convert, [])),
    "BiasAddGrad": (_sum_to_bias, []),
}
