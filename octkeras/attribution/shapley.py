"""SHAP values of the boosted head, over the embedding's dimensions."""

import io
from collections.abc import Callable

import numpy as np
import shap
import xgboost
from matplotlib import pyplot
from PIL import Image


def shap_values(booster: xgboost.Booster, embeddings: np.ndarray) -> shap.Explanation:
    """Exact TreeSHAP, `[scans, dimensions, classes]`. Plus `base_values`, they are the margins."""
    contributions = booster.predict(xgboost.DMatrix(embeddings), pred_contribs=True)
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
    file, figure = io.BytesIO(), pyplot.figure()  # shap draws on pyplot's current figure
    try:
        plot()
        figure.set_size_inches(10, 4)
        figure.savefig(file, dpi=100, bbox_inches="tight")
    finally:
        pyplot.close(figure)
    return np.asarray(Image.open(file).convert("RGB"))
