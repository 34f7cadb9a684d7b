"""Fit a tail's reliability layers. Training, recalibration and export all come here."""

from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from octkeras.data.examples import Examples, likeliest
from octkeras.models.trees import TreeEnsemble
from octkeras.reliability.checks import (
    teach_other_disease,
    teach_readability,
)
from octkeras.reliability.perturbation import harmless_change
from octkeras.reliability.quantiles import quantile
from octkeras.reliability.tail import Tail
from octkeras.reliability.thresholds import (
    REJECTION,
    Prospects,
    Scored,
    Scores,
    fit_thresholds,
    held_out,
)
from octkeras.runs.settings import Rules
from octkeras.splits.partition import check_apart
from octkeras.splits.sample_size import check_rules

type Trunk = Callable[[np.ndarray], Mapping[str, Any]]
"""From uint8 scans to the trunk's outputs, in Keras or in ONNX Runtime."""
type Boost = Callable[[np.ndarray, Examples], TreeEnsemble]
"""Fits trees to the embeddings of some scans."""


def adapt_tail(
    tail: Tail,
    trunk: Trunk,
    rules: Rules,
    roles: Mapping[str, Examples],
    *,
    twin: Trunk | None = None,
    teach: bool = True,
    boost: Boost | None = None,
) -> tuple[Tail, Prospects]:
    """Fit each layer on its own patients.

    Args:
        roles: `validation` gives the temperature, and `calibration` the thresholds. `risk` tests
            the entropy threshold for `max_risk`. `spare` holds classes that the model lacks.
            `train` gives the rejection statistics. Without it, they and their threshold both stay:
            a new threshold alone would admit whatever the new scans hold.
        twin: The same trunk in another precision. It takes half of `train`, so that the way in
            which the two differ does not count as foreign.
        teach: Whether `train` is what trained the network, and so teaches the further checks.
    """
    calibration, train = roles["calibration"], roles.get("train")
    names = np.array([*calibration.classes, ""])[calibration.labels]
    check_rules(rules, calibration.classes, names, calibration.patients)
    check_apart(roles)
    before = tail.metadata.calibration
    rejection = {name: getattr(before, name) for name in REJECTION} if before else {}
    parts: dict[str, Any] = {}
    represent = measurer(tail.represent, _in_turns(trunk, twin or trunk))
    if train is not None:
        plain = represent(train, "Rejection", harmless_change if rules.tolerant_rejection else None)
        tail.mahalanobis.adapt(plain["vector"], likeliest(plain["logits"], train.allowed))
        if boost:
            parts["trees"] = boost(plain["embedding"], train)
        if teach and tail.lesion_map:
            tail.lesion_map.adapt(plain["middle"], train.allowed)
        several = len(set(train.sources)) > 1
        if teach and (several if rules.readable_head is None else rules.readable_head):
            layers, limits = teach_readability(
                represent, train, plain, calibration, rules.novelty_quantile
            )
            parts |= layers
            rejection |= limits | {"trusts_unfamiliar": several}
    if "spare" in roles:
        known = [roles["validation"] if train is None else train]
        parts["other_disease"] = teach_other_disease(represent, known, roles["spare"])
    tail = tail.with_parts(**parts) if parts else tail

    measure = measurer(tail.measure, trunk)
    scored = {
        role: Scored(scans, measure(scans, role.title()))
        for role, scans in held_out(roles, rules).items()
    }
    scores, patients = scored["calibration"].scores, calibration.patients
    if train is not None:
        level = rules.ood_quantile
        rejection["ood_threshold"] = level and quantile(scores["ood_score"], level, patients)
    if "spare" in roles:
        limit = quantile(scores["other_disease"], rules.other_disease_quantile, patients)
        rejection["other_disease_threshold"] = limit
    fitted, prospects = fit_thresholds(rules, rejection, **scored)
    tail.set_calibration(fitted)
    return tail, prospects


def measurer(step: Callable[[Any], Any], trunk: Trunk) -> Callable[..., Scores]:
    """A function that gives a `step` of the tail on each scan, and keeps no feature map."""
    from_trunk = tf.function(step, reduce_retracing=True, autograph=False)

    def measure(examples: Examples, title: str, change: Callable[..., Any] | None = None) -> Scores:
        batches, rng = [], np.random.default_rng(0)
        with tqdm(desc=title, total=len(examples), leave=False, disable=None) as bar:
            for scans in examples.batches(16):
                shown = np.stack([change(scan, rng) for scan in scans]) if change else scans
                batches.append(keras.tree.map_structure(np.asarray, from_trunk(dict(trunk(shown)))))
                bar.update(len(scans))
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    return measure


def _in_turns(*trunks: Trunk) -> Trunk:
    turns = cycle(trunks)
    return lambda scans: next(turns)(scans)
