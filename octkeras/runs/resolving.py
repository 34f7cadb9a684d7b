"""Tell what a MODEL argument names: a run or a model file."""

import os
from dataclasses import dataclass
from pathlib import Path

from octkeras.contract import OctkerasError
from octkeras.runs.folder import KERAS, ONNX, Run, is_run
from octkeras.runs.staging import workspace


@dataclass(frozen=True)
class ModelFiles:
    name: str
    onnx: Path | None = None
    keras: Path | None = None
    run: Run | None = None

    def require_keras(self, purpose: str) -> Path:
        if self.keras is None:
            raise OctkerasError(
                f"{purpose} needs Keras weights, and {self.name} has none. Give the run folder or "
                f"its {KERAS}."
            )
        return self.keras


def resolve(model: str | os.PathLike[str]) -> ModelFiles:
    name, path = os.fspath(model), Path(model)
    if not path.exists():
        raise OctkerasError(_missing(name))
    if path.is_dir():
        run = Run.open(path)
        if not is_run(path):
            raise OctkerasError(f"{name} holds neither {ONNX} nor {KERAS}.")
        return ModelFiles(name, run.file(ONNX), run.file(KERAS), run)
    if path.suffix.lower() == ".onnx":
        return ModelFiles(name, onnx=path)
    if path.suffix == ".keras":
        return ModelFiles(name, keras=path)
    raise OctkerasError(f"{name} is not a model. Give a run folder, a .keras or an .onnx file.")


def _missing(name: str) -> str:
    if workspace(name).is_dir():
        return f"The run {name} is unfinished. Run its train command again to resume it."
    return f"There is no model {name}. Give a run folder, a .keras or an .onnx file."
