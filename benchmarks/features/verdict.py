"""The whole verdict at batch 1, beside a bare forward pass of DAVis-Net as Keras exports it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import octkeras
from benchmarks.bench import COMPACT, DAVISNET, Bench, onnx_of
from benchmarks.floors import open_session, read
from benchmarks.interfaces import ONNX
from benchmarks.measuring import Job, Work, race
from benchmarks.networks import keras_export, untrained_davisnet
from benchmarks.table import Row
from octkeras.data.prepare import prepare

TARGETS = {COMPACT: 20, DAVISNET: 3}


def rows(bench: Bench) -> Iterator[Row]:
    published = TARGETS if bench.model in TARGETS else ()
    models = list(dict.fromkeys([bench.model, *published, *bench.also]))
    jobs, bare = [forward_job(bench, ONNX, onnx_of(m)) for m in models], bench.out("davisnet.onnx")
    race([Job("export", partial(keras_export, untrained_davisnet, bare))], rounds=1)
    rival, *figures = bench.race(forward_job(bench, "bare DAVis-Net, Keras's export", bare), *jobs)
    for model, figure in zip(models, figures, strict=True):
        target = TARGETS.get(Path(model).name)
        yield Row(f"verdict: {described(model)}", "1 scan", figure, rival, speed=target)


def described(model: str) -> str:
    return f"{Path(model).name}, {octkeras.load(model).metadata.precision}"


def forward_job(bench: Bench, name: str, onnx: Path) -> Job:
    """One call of an ONNX file, on a scan that is ready in its size and type."""
    return Job(name, partial(_forward, onnx, bench.one.source))


def _forward(onnx: Path, path: str) -> Work:
    session = open_session(onnx)
    [given] = session.get_inputs()
    scan = prepare(read(path)[0], given.shape[1:3])[None]
    feed = {given.name: scan.astype(np.uint8 if "uint8" in given.type else np.float32)}
    session.run(None, feed)
    return partial(session.run, None, feed)
