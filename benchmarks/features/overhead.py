"""What the verdict adds to a bare forward pass of the model's network, and its heatmap's part."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnx

from benchmarks.bench import Bench, onnx_of
from benchmarks.features.verdict import described, forward_job
from benchmarks.interfaces import ONNX
from benchmarks.measuring import Job, race
from benchmarks.networks import converter_export, keras_export, network_of
from benchmarks.table import Row

EXPORTS = {
    "keras": ("bare network, Keras's export", keras_export),
    "converter": ("bare network, this package's converter", converter_export),
}


def rows(bench: Bench) -> Iterator[Row]:
    (name, export), models = EXPORTS[bench.bare], [bench.model, *bench.also]
    bare, mapless = bench.out("bare.onnx"), bench.out("mapless.onnx")
    _drop_heatmap(onnx_of(bench.model), mapless)
    race([Job(name, partial(export, partial(network_of, bench.keras), bare))], rounds=1)
    rival, without, *figures = bench.race(
        forward_job(bench, name, bare),
        *(forward_job(bench, ONNX, path) for path in (mapless, *map(onnx_of, models))),
    )
    for model, figure in zip(models, figures, strict=True):
        yield Row(f"overhead: {described(model)}", "1 scan", figure, rival)
    yield Row(f"overhead: {described(bench.model)}, no heatmap", "1 scan", without, rival)


def _drop_heatmap(path: Path, out: Path) -> None:
    """Write the same file, less every node that only the heatmap needs."""
    model = onnx.load(path)
    [place] = (i for i, output in enumerate(model.graph.output) if output.name == "heatmap")
    del model.graph.output[place]
    [maker] = (node for node in model.graph.node if "heatmap" in node.output)
    for body in (attribute.g for attribute in maker.attribute if attribute.name == "body"):
        place = list(maker.output).index("heatmap") - len(maker.output)
        del maker.output[place], body.output[place]
        _prune(body)
    _prune(model.graph)
    onnx.save(model, out)


def _prune(graph: onnx.GraphProto) -> None:
    needed = {output.name for output in graph.output}
    for place, node in reversed(list(enumerate(graph.node))):
        if needed.isdisjoint(node.output):
            del graph.node[place]
        else:
            needed.update(_reads(node))


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, with what its inner graphs take from around them."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)
