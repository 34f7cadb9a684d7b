"""Convert a trunk and a tail to ONNX apart, and join them.

tf2onnx sees the weights only as inputs, and they are attached afterwards. Frozen into the graph,
they would be copied at each of its passes, which takes EfficientNetV2-L past 24 GB.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import onnx
import onnxruntime
import tensorflow as tf
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from octkeras import __version__
from octkeras.contract import INPUT, METADATA_KEY, OPSET, OctkerasError
from octkeras.deploy.checksum import CHECKSUM_KEY, verify
from octkeras.deploy.thresholds import THRESHOLD_WEIGHTS
from octkeras.private_api import process_tf_graph
from octkeras.reliability.tail import Tail

IR_VERSION = 8  # the one that goes with the opset; a later one would shut out older runtimes


def convert_trunk(trunk: keras.Model) -> onnx.ModelProto:
    """From uint8 `scan` to `features` and the pooled maps, in float32."""
    graph = _convert(
        trunk,
        lambda inputs: trunk(tf.cast(inputs[INPUT], tf.float32), training=False),
        {INPUT: tf.TensorSpec(trunk.input_shape, tf.uint8)},
        prefix="trunk/",
    )
    return _simplified(_model(graph))


def join(trunk: onnx.ModelProto, tail: Tail) -> onnx.ModelProto:
    """The whole verdict, with its metadata."""
    names = [output.name for output in trunk.graph.output]
    io_map = [(name, name) for name in names]
    graph = onnx.compose.merge_graphs(
        trunk.graph, _convert_tail(tail, trunk), io_map, name="verdict"
    )
    graph.doc_string = ""
    model = _model(graph)
    helper.set_model_props(model, {METADATA_KEY: tail.metadata.to_json()})
    return model


def trunk_of(path: Path, trunk: keras.Model) -> onnx.ModelProto:
    """The trunk inside a verdict file, in whatever precision it has."""
    try:
        model = onnx.load_from_string(content := path.read_bytes())
        graph = model.graph
        graph.node.remove(next(node for node in graph.node if node.name == "tail"))
    except (OSError, DecodeError, StopIteration) as error:
        raise OctkerasError(f"{path} is damaged, or is not an octkeras export.") from error
    verify(content, {it.key: it.value for it in model.metadata_props}.get(CHECKSUM_KEY), path)
    del graph.output[:], model.metadata_props[:]
    graph.output.extend(
        _batched(name, onnx.TensorProto.FLOAT, x.shape[1:]) for name, x in trunk.output.items()
    )
    return model


def _convert_tail(tail: Tail, trunk: onnx.ModelProto) -> onnx.GraphProto:
    """The tail of one scan, under a `Scan` node that runs it over the batch.

    So every shape is known, and no scan's verdict can depend on its batch.
    """

    def one_scan(inputs: Mapping[str, Any]) -> dict[str, Any]:
        outputs = tail.verdict({name.removeprefix("one/"): x[None] for name, x in inputs.items()})
        return {f"out/{name}": tf.squeeze(x, 0) for name, x in outputs.items()}

    sources = trunk.graph.output
    specs = {f"one/{x.name}": tf.TensorSpec(_shape(x)[1:]) for x in sources}
    body = _convert(tail, one_scan, specs, prefix="tail/")
    names = [x.name.removeprefix("out/") for x in body.output]
    outputs = [
        _batched(name, x.type.tensor_type.elem_type, _shape(x))
        for name, x in zip(names, body.output, strict=True)
    ]
    inputs = [x.name for x in sources]
    node = helper.make_node("Scan", inputs, names, "tail", body=body, num_scan_inputs=len(inputs))
    return helper.make_graph([node], "tail", sources, outputs)


def _convert(
    layer: keras.Layer,
    forward: Callable[[Mapping[str, Any]], dict[str, Any]],
    specs: Mapping[str, tf.TensorSpec],
    prefix: str,
) -> onnx.GraphProto:
    """Trace `forward`. Inputs and outputs keep their names, and all else takes the prefix."""
    weights = {
        prefix + (v.name if v.name in THRESHOLD_WEIGHTS else f"weight_{i}"): v
        for i, v in enumerate(layer.weights)
    }
    specs = {**specs} | {name: tf.TensorSpec(v.shape, v.dtype) for name, v in weights.items()}
    tensors: dict[str, Any] = {}
    outputs: dict[str, Any] = {}

    @tf.function(autograph=False)
    def trace() -> None:
        tensors.update({n: tf.compat.v1.placeholder(s.dtype, s.shape, n) for n, s in specs.items()})
        values = [(variable, tensors[name]) for name, variable in weights.items()]
        with keras.StatelessScope(values), tf.name_scope(prefix), _inlining():
            results = forward({name: x for name, x in tensors.items() if name not in weights})
        outputs.update({name: tf.identity(x, name) for name, x in results.items()})

    traced = trace.get_concrete_function().graph
    for constant, placeholder in traced.captures:  # large tensors kept outside the weights
        name = f"{prefix}constant_{len(weights)}"
        weights[name], tensors[name] = constant, placeholder
    converted = process_tf_graph(
        traced,
        opset=OPSET,
        input_names=[x.name for x in tensors.values()],
        output_names=[x.name for x in outputs.values()],
        tensors_to_rename={x.name: name for name, x in (tensors | outputs).items()},
    )
    # tf2onnx only logs what it cannot convert.
    if unknown := {n.type for n in converted.get_nodes() if not _is_onnx(n)}:
        raise OctkerasError(f"ONNX has no operator for TensorFlow's {', '.join(sorted(unknown))}.")
    graph = converted.make_graph("", prefix.rstrip("/"))

    used = {name for node in graph.node for name in node.input}
    graph.initializer.extend(
        numpy_helper.from_array(variable.numpy(), name)
        for name, variable in weights.items()
        if name in used
    )
    for value in [x for x in graph.input if x.name in weights]:
        graph.input.remove(value)
    for value in [*graph.input, *graph.output]:
        for axis in value.type.tensor_type.shape.dim[:1]:
            if not axis.HasField("dim_value"):
                axis.dim_param = "batch"
    _prefix_the_rest(graph, prefix)
    return graph


@contextmanager
def _inlining() -> Iterator[None]:
    """Keras wraps a grouped convolution in a `tf.function` of its own, which ONNX cannot call."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


def _is_onnx(node: Any) -> bool:
    return bool(node.is_const() or node.is_graph_input() or onnx.defs.has(node.type, OPSET))


def _prefix_the_rest(graph: onnx.GraphProto, prefix: str) -> None:
    """tf2onnx numbers its own tensors by process, so two graphs could share a name."""
    keep = {x.name for x in [*graph.input, *graph.output]} | {""}

    def renamed(name: str) -> str:
        return name if name in keep or name.startswith(prefix) else prefix + name

    for tensor in graph.initializer:
        tensor.name = renamed(tensor.name)
    for node in graph.node:
        node.name = renamed(node.name)
        node.input[:] = map(renamed, list(node.input))
        node.output[:] = map(renamed, list(node.output))


def _simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    """Fold BatchNorm and cancel transposes. ONNX Runtime's basic level keeps to standard ONNX."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as folder:
        source, options.optimized_model_filepath = f"{folder}/raw.onnx", f"{folder}/simple.onnx"
        onnx.save(model, source)
        del model
        onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        graph = onnx.load(options.optimized_model_filepath).graph
    del graph.value_info[:]
    return _model(graph)


def _model(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="octkeras",
        producer_version=__version__,
    )


def _shape(value: onnx.ValueInfoProto) -> list[int]:
    return [axis.dim_value for axis in value.type.tensor_type.shape.dim]


def _batched(name: str, kind: int, shape: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, ["batch", *shape])
