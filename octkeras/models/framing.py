"""Flatten a B-scan and crop it to its retina, inside the graph."""

from typing import Any

import keras
import numpy as np
from keras import ops

WHITE = 215  # a margin that registration left is at least this bright
COARSE = (64, 32)  # the grid on which the retina is found
UNCROPPED = (64, 32)  # the grid of a map that is put back over the whole scan
SMOOTHING = 0.16  # of the width: follows the eye's curve, and not a lesion's
WINDOW_SPREADS = 8.5  # the window's height, in mean distances of bright tissue from its centre
WINDOW_RANGE = (0.33, 1.1)  # of the scan's height
ABOVE = 0.56  # share of the window above the centre: membranes and swelling lie there


@keras.saving.register_keras_serializable("octkeras")
class RetinaWindow(keras.layers.Layer):
    """Find the retina in scans `[batch, height, width, 1]` of 0-255.

    Returns `[batch, 2, width]`: for each column, the top of a window that follows the retina, and
    its height, both as shares of the scan's height. In training the window is jittered.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.seeds = keras.random.SeedGenerator()

    def call(self, scans: Any, training: bool = False) -> Any:
        height, width = scans.shape[1:3]
        x = ops.reshape(scans, (-1, height, width))
        x = ops.matmul(ops.matmul(_averaging(height, COARSE[0]).T, x), _averaging(width, COARSE[1]))
        mean = ops.mean(x, axis=(1, 2), keepdims=True)
        deviation = ops.sqrt(ops.mean(ops.square(x - mean), axis=(1, 2), keepdims=True))
        tissue = ops.clip(x - mean - 0.4 * deviation, 1e-3, 1.2 * deviation + 1e-3)
        tissue = tissue / ops.sum(tissue, axis=(1, 2), keepdims=True)

        depths = _centres(COARSE[0])[:, None]
        mass, moment = ops.sum(tissue, axis=1), ops.sum(tissue * depths, axis=1)
        gaps = ops.abs(depths - ops.expand_dims(_smoothed(mass, moment, COARSE[1]), 1))
        spread = ops.expand_dims(ops.sum(tissue * gaps, axis=(1, 2)), 1)
        span, above = ops.clip(WINDOW_SPREADS * spread, *WINDOW_RANGE), ABOVE
        if training:
            zoom, shift = (
                keras.random.uniform(ops.shape(span), -1, 1, seed=self.seeds) for _ in range(2)
            )
            span, above = span * ops.exp(0.25 * zoom), ABOVE + 0.07 * shift
        top = _smoothed(mass, moment, width) - above * span
        return ops.stack([top, span + ops.zeros_like(top)], axis=1)

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (shape[0], 2, shape[2])


@keras.saving.register_keras_serializable("octkeras")
class CropToWindow(keras.layers.Layer):
    """Resample each column of the scans within its `RetinaWindow`, to `[batch, rows, width, 1]`."""

    def __init__(self, rows: int, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.rows = rows

    def call(self, scans: Any, window: Any) -> Any:
        height, width = scans.shape[1:3]
        depths = window[:, :1] + window[:, 1:] * _centres(self.rows)[:, None]
        cropped = sample_columns(ops.reshape(scans, (-1, height, width)), depths)
        return ops.reshape(cropped, (-1, self.rows, width, 1))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"rows": self.rows}


@keras.saving.register_keras_serializable("octkeras")
class FillMargins(keras.layers.Layer):
    """Paint the white margins above and below a scan in the grey of its background."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})

    def call(self, scans: Any) -> Any:
        x = ops.reshape(scans, (-1, *scans.shape[1:3]))
        dim = ops.cast(x < WHITE, "float32")
        above = ops.cumsum(dim, axis=1)
        # One row more at each end, where the margin's edge is partly white.
        inside = ops.cast(ops.minimum(above, above[:, -1:] - above + dim) > 1.5, "float32")
        dark = inside * ops.cast(x <= _mean(x, inside), "float32")
        background = _mean(x, dark)
        return ops.reshape(background + inside * (x - background), (-1, *scans.shape[1:]))


@keras.saving.register_keras_serializable("octkeras")
class Standardize(keras.layers.Layer):
    """Give each scan the same mean and deviation, whatever its scanner's black level and gain."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})

    def call(self, scans: Any) -> Any:
        x = ops.reshape(scans, (-1, scans.shape[1] * scans.shape[2]))
        x = x - ops.mean(x, axis=1, keepdims=True)
        deviation = ops.sqrt(ops.mean(x * x, axis=1, keepdims=True) + 16)  # a blank stays blank
        return ops.reshape(x * (50 / deviation) + 70, (-1, *scans.shape[1:]))


def framed(scan: Any, *, crop_to_retina: bool, standardize: bool) -> Any:
    """A network's input, made as alike between scanners as these two steps can."""
    x = FillMargins(name="fill_margins")(scan) if crop_to_retina or standardize else scan
    if crop_to_retina:
        x = CropToWindow(scan.shape[1] // 2, name="crop")(x, RetinaWindow(name="window")(x))
    return Standardize(name="standardize")(x) if standardize else x


def over_whole_scan(maps: Any, window: Any) -> Any:
    """Put maps `[batch, rows, columns]` of a crop back where it was cut from, with 0 outside it."""
    across = _averaging(window.shape[-1], UNCROPPED[1])
    top, span = (ops.matmul(window[:, i : i + 1], across) for i in (0, 1))
    depths = (_centres(UNCROPPED[0])[:, None] - top) / span
    inside = ops.cast(ops.abs(depths - 0.5) <= 0.5, "float32")
    return inside * sample_columns(
        ops.matmul(maps, _averaging(maps.shape[2], UNCROPPED[1])), depths
    )


def sample_columns(images: Any, depths: Any) -> Any:
    """Interpolate `[batch, height, width]` at `[batch, rows, width]` depths from 0 to 1.

    Past either end the edge's value goes on.
    """
    height, width = images.shape[1:]
    rows = ops.clip(depths * height - 0.5, 0, height - 1.001)
    upper = ops.floor(rows)
    first = ops.reshape(ops.arange(ops.shape(images)[0], dtype="int32"), (-1, 1, 1)) * height
    places = (ops.cast(upper, "int32") + first) * width + np.arange(width, dtype="int32")
    flat = ops.reshape(images, (-1,))
    high, low = ops.take(flat, places), ops.take(flat, places + width)
    return high + (rows - upper) * (low - high)


def _mean(x: Any, mask: Any) -> Any:
    count = ops.sum(mask, axis=(1, 2), keepdims=True)
    return ops.sum(x * mask, axis=(1, 2), keepdims=True) / ops.maximum(count, 1)


def _centres(count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) / count).astype("float32")


def _averaging(before: int, after: int) -> np.ndarray:
    """The `[before, after]` matrix that resizes an axis."""
    gaps = np.abs(_centres(before)[:, None] - _centres(after)) * min(before, after)
    weights = np.maximum(1 - gaps, 0)
    return weights / weights.sum(axis=0)


def _smoothed(mass: Any, moment: Any, width: int) -> Any:
    """The columns' depths `moment / mass` at `width` places, by local linear regression."""
    offsets = _centres(mass.shape[1])[:, None] - _centres(width)
    near = np.exp(-0.5 * (offsets / SMOOTHING) ** 2)
    s0, s1, s2 = (ops.matmul(mass, near * offsets**power) for power in range(3))
    t0, t1 = (ops.matmul(moment, near * offsets**power) for power in range(2))
    s2 = s2 + 1e-3 * s0  # no steep slope from a few bright columns
    return (s2 * t0 - s1 * t1) / (s0 * s2 - s1 * s1)
