"""Retinal OCT classification that knows when not to trust itself.

Research software, not a medical device. Each name is imported on first use, so that predicting
with an ONNX file never loads TensorFlow.
"""

import importlib
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

__version__ = "0.2.0"

# Both libraries report their use to their makers by default, which a clinic's machine should not.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from octkeras.attribution.attention import attention_maps as attention_maps
    from octkeras.attribution.cams import cam as cam
    from octkeras.commands.adapt import adapt as adapt
    from octkeras.commands.audit import audit as audit
    from octkeras.commands.calibrate import calibrate as calibrate
    from octkeras.commands.demo import demo as demo
    from octkeras.commands.evaluate import evaluate as evaluate
    from octkeras.commands.explain import explain as explain
    from octkeras.commands.export import export as export
    from octkeras.commands.finetune import finetune as finetune
    from octkeras.commands.monitor import monitor as monitor
    from octkeras.commands.predict import predict as predict
    from octkeras.commands.serve import serve as serve
    from octkeras.commands.train import train as train
    from octkeras.contract import OctkerasError as OctkerasError
    from octkeras.data.examples import Examples as Examples
    from octkeras.deploy.predictor import Predictor as Predictor
    from octkeras.deploy.predictor import load as load
    from octkeras.models.baselines import build_baseline as build_baseline
    from octkeras.models.cbam import CBAM as CBAM
    from octkeras.models.compact import build_compact as build_compact
    from octkeras.models.davisnet import build_davisnet as build_davisnet
    from octkeras.models.hybrid import build_hybrid as build_hybrid
    from octkeras.runs.settings import Rules as Rules
    from octkeras.runs.settings import Settings as Settings
    from octkeras.training.losses import FocalLoss as FocalLoss
    from octkeras.training.trainer import make_optimizer as make_optimizer

_HOMES = {
    "CBAM": "models.cbam",
    "Examples": "data.examples",
    "FocalLoss": "training.losses",
    "OctkerasError": "contract",
    "Predictor": "deploy.predictor",
    "Rules": "runs.settings",
    "Settings": "runs.settings",
    "adapt": "commands.adapt",
    "attention_maps": "attribution.attention",
    "audit": "commands.audit",
    "build_baseline": "models.baselines",
    "build_compact": "models.compact",
    "build_davisnet": "models.davisnet",
    "build_hybrid": "models.hybrid",
    "calibrate": "commands.calibrate",
    "cam": "attribution.cams",
    "demo": "commands.demo",
    "evaluate": "commands.evaluate",
    "explain": "commands.explain",
    "export": "commands.export",
    "finetune": "commands.finetune",
    "load": "deploy.predictor",
    "make_optimizer": "training.trainer",
    "monitor": "commands.monitor",
    "predict": "commands.predict",
    "serve": "commands.serve",
    "train": "commands.train",
}
__all__ = list(_HOMES)


def lazy_names(homes: Mapping[str, str]) -> Callable[[str], object]:
    """A module's `__getattr__`, which imports each name from its home on first use."""

    def find(name: str) -> object:
        if name in ("layers", "experiments"):
            return importlib.import_module(f"octkeras.{name}")
        if name not in homes:
            raise AttributeError(f"octkeras has no attribute {name!r}")
        return getattr(importlib.import_module(f"octkeras.{homes[name]}"), name)

    return find


__getattr__ = lazy_names(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "experiments", "layers"]
