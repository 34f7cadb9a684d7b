"""What the features of one run share: its options, its inputs and the model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

import octkeras
from benchmarks import floors
from benchmarks.inputs import COVERAGE, FEWEST_PATIENTS, Inputs, Scans
from benchmarks.interfaces import CLI, PYTHON, call
from benchmarks.measuring import Figure, Job, race
from octkeras.contract import Metadata
from octkeras.runs.model_files import resolve

COMPACT, DAVISNET = "kermany-compact", "kermany-davisnet"
SMALL_CALIBRATION = {"coverage": COVERAGE, "class_conditional": False}


def onnx_of(model: str) -> Path:
    if (path := resolve(model).onnx) is None:
        raise ValueError(f"{model} has no ONNX file. Give a run folder.")
    return path


@dataclass(kw_only=True)
class Bench:
    """The fields are the command's options, and the model's metadata."""

    model: str
    metadata: Metadata
    inputs: Inputs
    scans: int
    full: bool
    rounds: int | None
    also: Sequence[str]
    bare: str
    settings: Mapping[str, str]
    _floors: dict[str, Figure] = field(default_factory=dict)

    @property
    def keras(self) -> Path:
        return resolve(self.model).require_keras("This benchmark")

    @property
    def one(self) -> Scans:
        return self.inputs.jpegs(1)

    @property
    def smallest(self) -> Scans:
        """As few scans as can be split: one for each patient."""
        return self.inputs.jpegs(FEWEST_PATIENTS)

    def jpegs(self, share: float = 1) -> Scans:
        """A large input, of which a costly feature takes only a share without `--full`."""
        return self.inputs.jpegs(self._count(share))

    def volumes(self, share: float = 1) -> Scans:
        return self.inputs.volumes(self._count(share))

    def _count(self, share: float) -> int:
        return max(FEWEST_PATIENTS, round(self.scans * (1 if self.full else share)))

    def out(self, name: str) -> Path:
        return self.inputs.scratch / name

    def race(self, *jobs: Job) -> list[Figure]:
        return race(jobs, self.rounds)

    def pairs(self, *inputs: Scans) -> Iterator[tuple[Scans, Sequence[str]]]:
        """Each input with its interfaces, which alternate without `--full`."""
        both = (PYTHON, CLI)
        for place, scans in enumerate(inputs):
            yield scans, both if self.full else [both[place % 2]]

    def against_floor(
        self, scans: Scans, jobs: Sequence[Job], *, reuse: bool = True
    ) -> tuple[Figure, list[Figure]]:
        """The fastest bare pass of the model over `scans`, and the jobs' figures.

        Args:
            reuse: A floor measured earlier in this run will do, unless `--full` was given.
        """
        if reuse and not self.full and scans.source in self._floors:
            return self._floors[scans.source], self.race(*jobs)
        figures = self.race(*jobs, *floors.passes(onnx_of(self.model), self.metadata, scans))
        floor = min(figures[len(jobs) :], key=lambda figure: figure.seconds)
        self._floors[scans.source] = floor
        return floor, figures[: len(jobs)]

    def prepared(self, count: int, metadata: Metadata | None = None) -> np.ndarray:
        """A few scans as a model takes them."""
        paths = list(self.smallest.files)[:count]
        return np.concatenate([floors.prepared(path, metadata or self.metadata) for path in paths])

    def accepted(self, model: str) -> list[str]:
        """The files of the smallest input that a model does not reject."""
        rows = octkeras.load(model).rows(list(self.smallest.files))
        return [row["path"] for row in rows if row["decision"] in ("trust", "refer")]

    @cached_property
    def accepting_model(self) -> str:
        """The model, with rejection refitted on other phantoms if it rejects most of these.

        A rejected scan is not explained, so a model of real scans would skip the work on phantoms.
        """
        if len(self.accepted(self.model)) > len(self.smallest) / 2:
            return self.model
        if self.inputs.data:
            raise ValueError(f"{self.model} rejects most of {self.inputs.data}. Give other scans.")
        strangers = Inputs(self.out("strangers"), self.inputs.seed + 1, classes=self.inputs.classes)
        scans, out = strangers.phantoms(10 * FEWEST_PATIENTS), self.out("accepting")
        options = SMALL_CALIBRATION | {"refit_rejection": True}
        race([call(PYTHON, "calibrate", self.model, scans.labelled, out, **options)], rounds=1)
        return str(out)
