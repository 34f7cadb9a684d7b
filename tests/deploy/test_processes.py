"""A predictor in another process."""

import os
import pickle

import numpy as np
import pytest

import octkeras


def test_a_pickled_predictor_gives_the_same_rows(run, examples):
    predictor, scans = octkeras.load(run), list(examples.pixels[:4, ..., 0])
    copy = pickle.loads(pickle.dumps(predictor))
    assert list(copy.rows(scans)) == list(predictor.rows(scans))


def test_a_keras_predictor_raises_after_a_fork(run, monkeypatch):
    predictor, child = octkeras.load(run / "model.keras"), os.getpid() + 1
    monkeypatch.setattr(os, "getpid", lambda: child)
    with pytest.raises(octkeras.OctkerasError, match="hangs after a fork"):
        predictor.predict([np.zeros((64, 64), np.uint8)])
