"""A few measures of how a scan looks, which differ between scanners and which people can check."""

import numpy as np

MEASURES = ("background level", "background noise", "tissue brightness", "tissue grain")


def appearance(scan: np.ndarray) -> np.ndarray:
    """`MEASURES` of a prepared uint8 scan, as logarithms of grey levels."""
    rows = scan[::3, :, 0].astype(np.int16)
    level, step = (rows[:, 1:] + rows[:, :-1]) // 2, np.abs(np.diff(rows))
    inside = level < 245  # not a white margin
    counts = np.bincount(level[inside], minlength=256).cumsum()
    dark, middle, bright, peak = np.searchsorted(
        counts, counts[-1] * np.array([0.25, 0.5, 0.88, 0.98])
    )
    noise, grain = (
        step[where].mean() if where.any() else 0
        for where in (level <= middle, inside & (level >= bright))
    )
    return np.log(np.array([dark + 5, noise + 0.5, peak + 5, grain + 0.5]))
