"""Tell what a MODEL argument names: a run, a model file or a trained model."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from octkeras.contract import Metadata, OctkerasError
from octkeras.runs.folder import KERAS, ONNX, Run, is_run
from octkeras.runs.settings import RECIPES, Settings
from octkeras.runs.workspace import workspace

TRAINED = ("retina", "kermany-compact", "kermany-davisnet")
_KINDS = f"Give a run folder, a .keras or an .onnx file, or one of {', '.join(TRAINED)}."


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
    if name in TRAINED and not is_run(path):
        path = next(filter(is_run, (home / "saved_models" / name for home in _homes())), path)
    try:
        path.stat()
    except FileNotFoundError:
        raise OctkerasError(_missing(name)) from None
    except OSError as error:
        raise OctkerasError(f"Cannot read {name}: {error.strerror}.") from error
    if path.is_dir():
        run = Run.open(path)
        if not is_run(path):
            raise OctkerasError(f"{name} holds neither {ONNX} nor {KERAS}.")
        return ModelFiles(name, run.file(ONNX), run.file(KERAS), run)
    if path.suffix.lower() == ".onnx":
        return ModelFiles(name, onnx=path)
    if path.suffix == ".keras":
        return ModelFiles(name, keras=path)
    raise OctkerasError(f"{name} is not a model. {_KINDS}")


def settings_of(files: ModelFiles, metadata: Metadata) -> Settings:
    """A run's settings, or as many of them as a bare model file tells."""
    fitted = metadata.fitted
    recipe = metadata.architecture if metadata.architecture in RECIPES else "custom"
    told = {
        "size": metadata.size[0],
        "enhancement": metadata.enhancement,
        "head": metadata.head,
        "mc_samples": max(metadata.mc_samples, 1),
        "coverage": fitted.coverage,
    }
    return (files.run.settings if files.run else Settings.of(recipe, **told)).replace(
        class_conditional=fitted.class_conditional,
        always_refer=fitted.always_refer,
        max_spread=fitted.spread_threshold,
        precision=metadata.precision,
    )


def _homes() -> Iterator[Path]:
    """The package, then any clone that it runs from, is called in or was installed from."""
    package = Path(__file__).parents[1]
    yield from (package, package.parent, Path())

    from importlib.metadata import distributions
    from urllib.parse import urlparse
    from urllib.request import url2pathname

    for installed in distributions(name="octkeras"):
        url = urlparse(json.loads(installed.read_text("direct_url.json") or "{}").get("url", ""))
        if url.scheme == "file":
            yield Path(url2pathname(url.path))


def _missing(name: str) -> str:
    if workspace(name).is_dir():
        return f"The run {name} is unfinished. Run its train command again to resume it."
    if name in TRAINED:
        return f"{name} is not installed. Give the path of saved_models/{name} in a clone."
    return f"There is no model {name}. {_KINDS}"
