import numpy as np
import xgboost

from octkeras import Examples, Settings
from octkeras.training.boosting import boost


def test_trees_keep_their_answer_under_dropout():
    """Each of 32 units tells the class, so a scan that loses two fifths of them is still plain."""
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    embeddings = (labels[:, None] + rng.uniform(0, 0.1, (200, 32))).astype(np.float32)
    pixels = np.zeros((200, 1, 1, 1), np.uint8)
    scans = Examples.of(pixels, labels=labels, patients=range(200), classes=["NORMAL", "CNV"])
    booster = boost(embeddings, scans, Settings.of("hybrid", dropout=0.4, trees=50))

    dropped = embeddings * (rng.random(embeddings.shape) >= 0.4) / 0.6
    for rows in (embeddings, dropped):
        assert np.mean(booster.predict(xgboost.DMatrix(rows)).argmax(1) == labels) > 0.97
