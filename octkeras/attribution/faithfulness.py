"""Do heatmaps mark what the model uses? Remove what they mark, and watch its answer."""

from collections.abc import Callable, Mapping
from functools import partial

import cv2
import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse.linalg import LinearOperator, cg

from octkeras.contract import OctkerasError
from octkeras.data.threads import map_ahead, thread_count

CONTROL = "random"
MASKED_SHARE = 0.2
ROAD_SHARES = (0.1, 0.3, 0.5)

_ROAD_NOISE = 0.01 * 255
_NEIGHBOURS = np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]], np.float32) / 12
_BATCH = 16

type Classifier = Callable[[np.ndarray], np.ndarray]


def localisation_score(maps: np.ndarray) -> np.ndarray:
    """The share of each map that lies in the middle half of both axes.

    A cell on the region's edge counts by its area inside, so a uniform map scores 0.25 at any
    resolution. This is geometry: it does not say that a map lies on a lesion.

    Args:
        maps: Non-negative float [n, rows, columns].

    Returns:
        float [n] from 0 to 1; NaN for a blank map.
    """
    maps = np.asarray(maps, np.float64)
    rows, columns = (
        np.diff(np.arange(cells + 1).clip(cells / 4, 3 * cells / 4)) for cells in maps.shape[1:]
    )
    with np.errstate(invalid="ignore"):
        return np.einsum("nrc,r,c->n", maps, rows, columns) / maps.sum(axis=(1, 2))


def intra_class_similarity(maps: np.ndarray, classes: np.ndarray) -> float:
    """The mean cosine between two maps of one class, averaged over classes.

    Blank maps have no direction and are left out. NaN if no class has two maps.

    Args:
        maps: float [n, rows, columns].
        classes: [n].
    """
    flat = np.asarray(maps, np.float64).reshape(len(maps), -1)
    lengths = np.linalg.norm(flat, axis=1)
    means = []
    for name in np.unique(classes):
        chosen = (classes == name) & (lengths > 0)
        if (count := chosen.sum()) > 1:
            total = (flat[chosen] / lengths[chosen, None]).sum(axis=0)
            means.append((total @ total - count) / (count * (count - 1)))
    return float(np.mean(means)) if means else np.nan


def impute(pixels: np.ndarray, removed: np.ndarray) -> np.ndarray:
    """ROAD's linear imputation: make each removed pixel the weighted mean of its 8 neighbours.

    A flat patch would show the model the outline of what was removed; this fill has no edge.
    The system is solved by conjugate gradients, with a convolution in place of its matrix.

    Args:
        pixels: [height, width], 0 to 255.
        removed: bool [height, width], not all True.

    Returns:
        float32 [height, width].
    """

    def neighbours(image: np.ndarray) -> np.ndarray:
        return cv2.filter2D(image, -1, _NEIGHBOURS, borderType=cv2.BORDER_CONSTANT)

    def laplacian(flat: np.ndarray) -> np.ndarray:
        image = flat.reshape(hole.shape)
        return (hole * (weight * image - neighbours(image))).ravel()

    hole = removed.astype(np.float32)
    weight = neighbours(np.ones_like(hole))  # less than 1 along the border
    start = np.where(removed, pixels[~removed].mean(), pixels).astype(np.float32)
    system = LinearOperator((hole.size, hole.size), laplacian, dtype=np.float32)
    guess = LinearOperator(system.shape, _at_every_scale(hole), dtype=np.float32)
    correction, _ = cg(system, -laplacian(start), rtol=3e-4, M=guess)
    return start + correction.reshape(hole.shape)


def _at_every_scale(hole: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Spread a residual over the hole by an image pyramid, as Bramble, Pasciak and Xu (1990) do.

    Unaided, a step of the solver reaches only one pixel further in, and it takes ten times as many.
    """
    if min(hole.shape) <= 8:
        return lambda flat: flat * hole.ravel()
    inner = (cv2.pyrDown(hole) > 0.9).astype(np.float32)
    coarser = _at_every_scale(inner)

    def spread(flat: np.ndarray) -> np.ndarray:
        residual = flat.reshape(hole.shape) * hole
        coarse = coarser(4 * cv2.pyrDown(residual).ravel()).reshape(inner.shape)
        return (residual + hole * cv2.pyrUp(coarse, dstsize=hole.shape[::-1])).ravel()

    return spread


def faithfulness(
    probabilities: Classifier,
    scans: np.ndarray,
    targets: np.ndarray,
    maps: Mapping[str, np.ndarray],
    *,
    patients: np.ndarray | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Score attribution methods against each other and against random maps.

    Each scan costs one forward pass, and four more for each method and for the control.

    Args:
        probabilities: Maps uint8 [batch, height, width, 1] to float [batch, classes].
        scans: uint8 [n, height, width, 1].
        targets: int [n], the class that each map explains.
        maps: For each method, float [n, rows, columns], all at one resolution.
        patients: [n]. If given, the gains count each patient once; if not, each scan.

    Returns:
        One row a method, and a last row, "random", for the control. All are fractions:

        - `confidence_drop`, `average_drop`, `increase_in_confidence`: the fall in the target's
          probability, the fall relative to where it began (a rise counts as 0), and the share of
          scans where it rose, once the top 20% of pixels are set to the scan's mean.
        - `road`: the fall once the top 10%, 30% and 50% are imputed, averaged.
        - `cosine_similarity`, `localisation`: see the functions above.
        - `drop_gain`, `road_gain`: by how much `confidence_drop` and `road` exceed the control's
          on the same scans, each with a paired 95% t interval (`_low`, `_high`).
        - `beats_chance`: whether `road_gain_low` is above 0.
    """
    targets = np.asarray(targets)
    shapes = {np.shape(method_maps) for method_maps in maps.values()}
    if len(shapes) != 1 or CONTROL in maps or not 0 < len(scans) == min(shapes)[0]:
        raise OctkerasError(
            f"Faithfulness needs one map for each of {len(scans)} scans, at one resolution, from "
            f"methods not named {CONTROL!r}; got {list(maps)} with shapes {sorted(shapes)}."
        )
    control = np.random.default_rng(seed).random(shapes.pop())
    maps = {**maps, CONTROL: control}
    before, after = _remove_and_score(probabilities, scans, targets, maps, seed)
    drop = {method: before - scores[0] for method, scores in after.items()}
    road = {method: before - scores[1:].mean(axis=0) for method, scores in after.items()}

    table = pd.DataFrame(
        {
            "method": method,
            "scans": len(scans),
            "confidence_drop": drop[method].mean(),
            "average_drop": np.mean(drop[method].clip(0) / before.clip(1e-12)),
            "increase_in_confidence": np.mean(drop[method] < 0),
            "cosine_similarity": intra_class_similarity(maps[method], targets),
            "localisation": pd.Series(localisation_score(maps[method])).mean(),
            "road": road[method].mean(),
            **_gain("drop_gain", drop[method] - drop[CONTROL], patients),
            **_gain("road_gain", road[method] - road[CONTROL], patients),
        }
        for method in maps
    )
    return table.assign(beats_chance=table["road_gain_low"] > 0)


def _remove_and_score(
    probabilities: Classifier,
    scans: np.ndarray,
    targets: np.ndarray,
    maps: Mapping[str, np.ndarray],
    seed: int,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The target's probability [n] on whole scans, and [removals, n] for each method."""

    def score(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.asarray(probabilities(images))[np.arange(len(rows)), targets[rows]]

    def damage(method: str, row: int) -> np.ndarray:
        return _removals(scans[row, ..., 0], maps[method][row], maps[CONTROL][row], [seed, row])

    before = np.empty(len(scans))
    after = {method: np.empty((1 + len(ROAD_SHARES), len(scans))) for method in maps}
    for rows in np.split(np.arange(len(scans)), range(_BATCH, len(scans), _BATCH)):
        before[rows] = score(scans[rows], rows)
        for method in maps:
            damaged = list(map_ahead(partial(damage, method), rows, thread_count()))
            after[method][:, rows] = [score(x[..., None], rows) for x in np.stack(damaged, axis=1)]
    return before, after


def _removals(
    pixels: np.ndarray, heatmap: np.ndarray, control: np.ndarray, seed: list[int]
) -> np.ndarray:
    """uint8 [removals, height, width]: one scan masked by its mean, then imputed at each share."""
    # The control breaks ties. Index order would remove a ReLU map's zeros from the top row down.
    keys = [cv2.resize(-m.astype(np.float32), pixels.shape[::-1]) for m in (control, heatmap)]
    rank = np.empty(pixels.shape)
    rank.flat[np.lexsort([key.ravel() for key in keys])] = np.arange(pixels.size) / pixels.size

    noise = np.random.default_rng(seed).normal(0, _ROAD_NOISE, pixels.shape)
    images = [np.where(rank < MASKED_SHARE, pixels.mean(), pixels)]
    images += [impute(pixels, rank < share) + noise * (rank < share) for share in ROAD_SHARES]
    return np.rint(images).clip(0, 255).astype(np.uint8)


def _gain(name: str, differences: np.ndarray, patients: np.ndarray | None) -> dict[str, float]:
    if patients is not None:
        differences = pd.Series(differences).groupby(np.asarray(patients)).mean().to_numpy()
    mean, count = differences.mean(), len(differences)
    margin = stats.t.ppf(0.975, count - 1) * stats.sem(differences) if count > 1 else np.nan
    return {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}
