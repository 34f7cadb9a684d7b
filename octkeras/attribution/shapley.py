"""SHAP values of the boosted head, over the embedding's dimensions."""

import io
from collections.abc import Callable

import numpy as np
import shap
import xgboost
from matplotlib import pyplot
from PIL import Image


def shap_values(booster: xgboost.Booster, embeddings: np.ndarray) -> shap.Explanation:
    """Exact TreeSHAP, `[scans, dimensions, classes]`. Plus `base_values`, they are the margins.

    Trees past the best iteration are left out, as they are in `TreeEnsemble`.
    """
    rounds = int(booster.attr("best_iteration") or booster.num_boosted_rounds() - 1) + 1
    contributions = booster.predict(
        xgboost.DMatrix(embeddings),
        pred_contribs=True,
        iteration_range=(0, rounds),
        strict_shape=True,
    )
    return shap.Explanation(
        values=contributions[..., :-1].transpose(0, 2, 1),
        base_values=contributions[..., -1],
        data=embeddings,
        feature_names=[f"dimension {i}" for i in range(embeddings.shape[1])],
    )


def summary_plot(values: shap.Explanation, target: int) -> np.ndarray:
    """The dimensions that move one class's margin most, a dot a scan, as an RGB image."""
    return _drawn(lambda: shap.plots.beeswarm(values[:, :, target], show=False, plot_size=(10, 4)))


def scan_plot(values: shap.Explanation, scan: int, target: int) -> np.ndarray:
    """How one scan's dimensions add up to one class's margin, as an RGB image."""
    return _drawn(lambda: shap.plots.waterfall(values[scan, :, target], 8, show=False))


def _drawn(plot: Callable[[], object]) -> np.ndarray:
    # shap draws on pyplot's current figure, switches interactive mode off, and jitters dots with
    # NumPy's global generator. The caller gets all three back, and the same picture each time.
    file, state = io.BytesIO(), np.random.get_state()  # noqa: NPY002
    with pyplot.ioff():
        figure = pyplot.figure()
        np.random.seed(0)  # noqa: NPY002
        try:
            plot()
            figure.set_size_inches(10, 4)
            figure.savefig(file, dpi=100, bbox_inches="tight")
        finally:
            np.random.set_state(state)  # noqa: NPY002
            pyplot.close(figure)
    return np.asarray(Image.open(file).convert("RGB"))
