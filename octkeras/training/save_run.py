"""Turn a fitted network into a run's model files."""

from collections.abc import Mapping
from pathlib import Path

import keras
import numpy as np

from octkeras.contract import Metadata
from octkeras.data.examples import Examples
from octkeras.data.writing import write_rows
from octkeras.deploy.calibration import Deployed
from octkeras.models.trees import TreeEnsemble
from octkeras.reliability.half_weights import round_kernels
from octkeras.runs.folder import BOOSTER, HISTORY, HISTORY_COLUMNS
from octkeras.runs.settings import Settings
from octkeras.training.boosting import boost
from octkeras.training.networks import split_as_set
from octkeras.training.schedule import History


def finish(
    network: keras.Model,
    history: History,
    metadata: Metadata,
    roles: Mapping[str, Examples],
    settings: Settings,
    folder: Path,
) -> Deployed:
    """Boost if the recipe does, adapt the reliability layers, and save."""

    def fit_trees(embeddings: np.ndarray, scans: Examples) -> TreeEnsemble:
        booster = boost(embeddings, scans, settings)
        (folder / BOOSTER).write_bytes(booster.save_raw("ubj"))
        return TreeEnsemble.from_booster(booster, name="trees")

    if history:
        write_rows(folder / HISTORY, history, list(HISTORY_COLUMNS))
    if settings.half_weights:
        round_kernels(network)
    (folder / BOOSTER).unlink(missing_ok=True)  # of an earlier try with other settings
    deployed = Deployed(*split_as_set(network, metadata, settings)).calibrated(
        roles, settings, settings.precision, boost=fit_trees if settings.head == "trees" else None
    )
    deployed.save(folder, half=settings.half_weights)
    return deployed
