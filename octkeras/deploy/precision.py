"""Reduce the precision of a trunk. The tail always stays float32."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization

from octkeras.contract import INPUT, Precision
from octkeras.data.examples import Examples

RANGE_SCANS = 128
_QUANTISED = ("Conv", "Relu", "MaxPool", "Add", "Mul", "Sigmoid", "GlobalAveragePool")
_EXACT = ("scaling", "stem_conv", "stem_activation", "cbam", "pooled")


def with_precision(
    trunk: onnx.ModelProto, precision: Precision, scans: Examples
) -> onnx.ModelProto:
    """A float32 trunk in `precision`. `scans` give int8 its activation ranges."""
    if precision == "int8":
        return _int8(trunk, scans.sample(RANGE_SCANS))
    return _fp16(trunk) if precision == "fp16" else trunk


def _fp16(trunk: onnx.ModelProto) -> onnx.ModelProto:
    """Store the kernels in float16, to be widened at load: CPUs are slower in float16."""
    half = onnx.ModelProto()
    half.CopyFrom(trunk)
    casts = []
    for tensor in half.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            values, name = numpy_helper.to_array(tensor), tensor.name
            if np.abs(values).max() <= np.finfo(np.float16).max:
                tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}/half"))
                to = onnx.TensorProto.FLOAT
                casts.append(helper.make_node("Cast", [tensor.name], [name], to=to))
    del half.graph.node[:]
    half.graph.node.extend([*casts, *trunk.graph.node])
    return half


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, scans: Examples) -> None:
        self.feeds = ({INPUT: batch} for batch in scans.batches(1))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def _int8(trunk: onnx.ModelProto, scans: Examples) -> onnx.ModelProto:
    """Static and per-channel, the only kind that depthwise convolutions survive."""
    with tempfile.TemporaryDirectory() as folder, _without_advice():
        source, target = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        onnx.save(trunk := _with_global_pools(trunk), source)
        quantization.quantize_static(
            source,
            target,
            _Reader(scans),
            quant_format=quantization.QuantFormat.QDQ,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # full-range weights saturate on x86 without VNNI
            op_types_to_quantize=list(_QUANTISED),
            nodes_to_quantize=_backbone_nodes(trunk.graph),
            # A scan's usual extremes, not the one most extreme of all, leave finer steps.
            extra_options={"CalibMovingAverage": True},
        )
        return onnx.load(target)


def _backbone_nodes(graph: onnx.GraphProto) -> list[str]:
    """The convolutions and what lies between them, less the cheap parts that int8 harms most."""
    convolved, names = set[str](), []
    for node in graph.node:
        if node.op_type == "Conv" or convolved.intersection(node.input):
            convolved.update(node.output)
            if node.op_type in _QUANTISED and not any(part in node.name for part in _EXACT):
                names.append(node.name)
    return names


def _with_global_pools(trunk: onnx.ModelProto) -> onnx.ModelProto:
    """EfficientNet's squeezes as GlobalAveragePool, which unlike ReduceMean has an int8 kernel."""
    copy = onnx.ModelProto()
    copy.CopyFrom(trunk)
    for node in copy.graph.node:
        settings = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        channels_first = settings.get("axes") == [2, 3] and settings.get("keepdims", 1)
        if node.op_type == "ReduceMean" and "se_squeeze" in node.name and channels_first:
            node.op_type = "GlobalAveragePool"
            del node.attribute[:]
    return copy


@contextmanager
def _without_advice() -> Iterator[None]:
    """The quantiser warns, on the root logger, to simplify a graph that has been simplified."""

    def keep(record: logging.LogRecord) -> bool:
        return "onnxruntime" not in record.pathname

    logging.root.addFilter(keep)
    try:
        yield
    finally:
        logging.root.removeFilter(keep)
