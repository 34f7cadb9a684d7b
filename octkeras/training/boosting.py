"""Fit XGBoost on a network's embeddings."""

import keras
import numpy as np
import xgboost
from tqdm import tqdm

from octkeras.data.examples import Examples
from octkeras.models.inference import compiled
from octkeras.runs.settings import Settings
from octkeras.training.losses import class_weights


def embed(network: keras.Model, examples: Examples) -> np.ndarray:
    """The embedding of each scan, unaugmented and without dropout."""
    forward = compiled(keras.Model(network.input, network.get_layer("embedding").output))
    batches = tqdm(examples.batches(32), "Embedding", -(-len(examples) // 32), False, disable=None)
    return np.concatenate([forward(batch) for batch in batches]).astype(np.float32)


def boost(embeddings: np.ndarray, examples: Examples, settings: Settings) -> xgboost.Booster:
    """Fit trees to each embedding, and to a copy of it after dropout.

    Without the copies the trees lean on a few units, and MC dropout finds many scans unstable.
    A partial label gives a row for each of its classes, with a share of the weight.
    """
    rows, labels = np.nonzero(examples.allowed)
    weights = 1 / examples.allowed.sum(axis=1)[rows]
    if settings.class_weights:
        weights = weights * class_weights(examples.counts())[labels]
    parameters = {
        "objective": "multi:softprob",
        "num_class": len(examples.classes),
        "max_depth": settings.tree_depth,
        "learning_rate": settings.tree_learning_rate,
        "subsample": settings.tree_subsample,
        "seed": settings.seed,
    }
    plain = embeddings[rows]
    kept = np.random.default_rng(settings.seed).random(plain.shape, np.float32) >= settings.dropout
    both = np.concatenate([plain, plain * kept / (1 - settings.dropout)])
    data = xgboost.DMatrix(both, np.tile(labels, 2), weight=np.tile(weights, 2) / 2)
    return xgboost.train(parameters, data, settings.trees)
