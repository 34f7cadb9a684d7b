"""Turn a fitted network into a run's model files."""

from collections.abc import Mapping
from pathlib import Path

import keras

from octkeras.contract import Metadata
from octkeras.data.examples import Examples
from octkeras.data.writing import write_rows
from octkeras.deploy.calibration import Fitted, fit_in_precision
from octkeras.deploy.export import write_onnx
from octkeras.models.trees import TreeEnsemble
from octkeras.reliability.half_weights import round_kernels, save_verdict
from octkeras.reliability.verdict import assemble, split
from octkeras.runs.folder import BOOSTER, HISTORY, HISTORY_COLUMNS, KERAS, ONNX
from octkeras.runs.settings import Settings
from octkeras.training.boosting import boost, embed
from octkeras.training.schedule import History


def finish(
    network: keras.Model,
    history: History,
    metadata: Metadata,
    roles: Mapping[str, Examples],
    settings: Settings,
    folder: Path,
) -> Fitted:
    """Boost if the recipe does, adapt the reliability layers, and save."""
    if history:
        write_rows(folder / HISTORY, history, list(HISTORY_COLUMNS))
    if settings.half_weights:
        round_kernels(network)
    trees = None
    (folder / BOOSTER).unlink(missing_ok=True)  # of an earlier try with other settings
    if settings.head == "trees":
        booster = boost(embed(network, roles["train"]), roles["train"], settings)
        (folder / BOOSTER).write_bytes(booster.save_raw("ubj"))
        trees = TreeEnsemble.from_booster(booster, name="trees")
    trunk, tail = split(
        network,
        metadata,
        trees=trees,
        reject_on=settings.reject_on,
        unit_length=settings.unit_length,
    )
    fitted = fit_in_precision(trunk, tail, settings.precision, roles, settings)
    write_onnx(trunk, tail, fitted.trunk, folder / ONNX, roles["validation"])
    save_verdict(assemble(trunk, tail), folder / KERAS, half=settings.half_weights)
    return fitted
