"""Notice a classifier that expects its caller to scale the input."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from octkeras.contract import OctkerasError
from octkeras.data.examples import Examples, is_right

GOOD_ENOUGH = 0.9
WILD = 100  # no training leaves a usual scan's logits this far apart
LEAST_GAIN = 0.15
_USUAL: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "keras.layers.Rescaling(1 / 255)": lambda x: x / 255,
    "keras.layers.Rescaling(1 / 127.5, -1)": lambda x: x / 127.5 - 1,
    "keras.applications.densenet.preprocess_input": lambda x: (x / 255 - 0.449) / 0.226,
    "keras.applications.resnet.preprocess_input": lambda x: x - 114.8,
}


def check_scaling(logits: Callable[[np.ndarray], np.ndarray], scans: Examples, name: str) -> None:
    """Raise if the model is far more often right on its own scans after a usual scaling."""

    def outcome(scale: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, float]:
        found = np.concatenate([logits(scale(x.astype(np.float32))) for x in scans.batches()])
        return is_right(found, scans.allowed), float(np.median(np.ptp(found, axis=1)))

    right, gap = outcome(lambda x: x)
    if right.mean() >= GOOD_ENOUGH and gap < WILD:
        return
    tried = {how: outcome(scale) for how, scale in _USUAL.items()}
    how = max(tried, key=lambda how: tried[how][0].sum())
    better, calmer = tried[how]
    mended, spoiled = np.sum(better & ~right), np.sum(right & ~better)
    gains = mended - spoiled >= LEAST_GAIN * len(scans)
    if (gains and stats.binom.sf(mended - 1, mended + spoiled, 0.5) < 0.002) or (
        gap >= WILD > calmer and better.mean() >= GOOD_ENOUGH
    ):
        raise OctkerasError(
            f"{name} seems to expect scaled images. Its accuracy is {right.mean():.0%} on scans of "
            f"0-255, with logits {gap:.3g} apart, and {better.mean():.0%} after {how}. Pass the "
            "step that its training used as `scaling`, or keras.layers.Identity() if none."
        )
