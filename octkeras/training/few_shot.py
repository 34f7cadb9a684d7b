"""Fit a new head and its reliability layers on a frozen trunk, with folds in place of splits."""

from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from scipy import special

from octkeras.contract import CHECKS, EyeRule, Metadata
from octkeras.data.examples import Examples, is_right, likeliest
from octkeras.models.correction import Correction
from octkeras.models.graph import replay
from octkeras.reliability.calibration import Trunk, measurer
from octkeras.reliability.logistic import fit_logistic
from octkeras.reliability.mahalanobis import MahalanobisScore
from octkeras.reliability.mc_dropout import MCDropout, uncertainties
from octkeras.reliability.probe import LesionMap
from octkeras.reliability.quantiles import patient_weights, quantile
from octkeras.reliability.tail import Tail
from octkeras.reliability.thresholds import REJECTION, Scored, Scores, decide, fit_thresholds
from octkeras.runs.settings import Rules

PRIOR_PATIENTS = 30
"""The penalty on the correction is this over the number of patients."""
REFERRALS_AN_ERROR = 2.5
"""A head that is often wrong in its folds refers more: this many scans for each error."""


@dataclass(frozen=True, eq=False)
class Finetuned:
    """The new tail, and the outputs of the old one and of the folds' on the drawn scans.

    Attributes:
        parents: For each new class, the old ones that it stands for.
    """

    tail: Tail
    before: Scores
    after: Scores
    parents: list[list[int]]


def finetune_tail(
    old: Tail, trunk: Trunk, scans: Examples, folds: np.ndarray, drawn: np.ndarray, rules: Rules
) -> Finetuned:
    """Each fold is scored by a head that the others fitted. Only `drawn` scans set thresholds."""
    known, classes = old.metadata.classes, scans.classes
    found = measurer(_all_that_is_needed(old), trunk)(scans, "Reading features")
    samples = np.zeros((*found["samples"].shape[:2], len(classes)), np.float32)
    logits, distances = np.zeros((len(scans), len(classes)), np.float32), np.zeros(len(scans))
    for fold in np.unique(folds):
        own = folds == fold
        head, distance = _fit(old, scans.take(~own), {k: x[~own] for k, x in found.items()})
        pooled, sampled = found["pooled"][own], found["samples"][own]
        logits[own], distances[own] = (
            head(found["softmax"][own], pooled),
            distance(found["vector"][own]),
        )
        each = head(sampled.reshape(-1, len(known)), pooled.repeat(sampled.shape[1], axis=0))
        samples[own] = ops.reshape(ops.softmax(each), samples[own].shape)

    scores: Scores = {name: found[name] for name in ("embedding", *CHECKS) if name in found}
    scores |= {name: np.asarray(x) for name, x in uncertainties(samples).items()}
    scores.update(logits=logits, ood_score=distances)
    scores = {name: x[drawn] for name, x in scores.items()}
    held_out = Scored(scans.take(drawn), scores)
    head, distance = _fit(old, scans, found)
    error = 1 - is_right(logits, scans.allowed)[drawn].mean()
    kept = max(min(rules.entropy_quantile or 1, 1 - REFERRALS_AN_ERROR * error), 0.5)
    fitted, _ = fit_thresholds(
        replace(rules, entropy_quantile=kept if kept < 1 else None),
        _rejection(old.metadata, held_out, head.parents, rules),
        validation=held_out,
        calibration=held_out,
    )
    fitted = replace(fitted, guaranteed=False)

    eyes = EyeRule(old.metadata.eyes.urgency, old.metadata.eyes.healthy)
    tail = Tail(
        _corrected(old.head, head),
        replace(old.metadata, classes=classes, calibration=fitted, eyes=eyes),
        reject_on=old.reject_on,
        unit_length=old.unit_length,
        unreadable=old.unreadable,
        novelty=old.novelty,
        other_disease=old.other_disease,
        lesion_map=_lesion_map(old, scans, found, head.parents),
    )
    tail.build_from_config(old.get_build_config())
    tail.mahalanobis.set_weights(distance.get_weights())
    before = decide(old.metadata.fitted, known, {name: x[drawn] for name, x in found.items()})
    return Finetuned(tail, before, decide(fitted, classes, scores), head.parents)


def _rejection(
    old: Metadata, held_out: Scored, parents: list[list[int]], rules: Rules
) -> dict[str, Any]:
    """The new scans become familiar. The checks for an unknown disease guard the old classes."""
    (scans, scores), earlier = held_out, {*old.fitted.added_classes}
    found = {name: getattr(old.fitted, name) for name in REJECTION}
    level = rules.ood_quantile
    found["ood_threshold"] = level and quantile(scores["ood_score"], level, scans.patients)
    added = np.array([{old.classes[c] for c in own} <= earlier for own in parents])
    found["added_classes"] = tuple(np.array(scans.classes)[added].tolist())
    known = ~scans.allowed[:, added].any(axis=1)
    levels = {"other_disease": rules.other_disease_quantile, "novelty": rules.novelty_quantile}
    for check, level in levels.items():
        if level and known.any() and (limit := found[f"{check}_threshold"]) is not None:
            usual = quantile(scores[check][known], level, scans.patients[known])
            found[f"{check}_threshold"] = max(limit, usual)  # another scanner raises both scores
    return found


def _all_that_is_needed(tail: Tail) -> Any:
    """One step from a trunk's outputs, so that the trunk runs once a scan."""
    dropout = MCDropout(tail.grad_cam.head, tail.mc_dropout.samples)

    def step(trunk: dict[str, Any]) -> dict[str, Any]:
        features = trunk["features"]
        return (
            tail.represent(trunk)
            | tail.measure(trunk)
            | {
                "pooled": ops.mean(features, axis=(1, 2)),
                "softmax": tail.grad_cam.head(features, training=False),
                "samples": ops.log(ops.maximum(dropout.sample(features), 1e-37)),
            }
        )

    return step


def _fit(old: Tail, scans: Examples, found: Scores) -> tuple[Correction, MahalanobisScore]:
    known = old.metadata.classes
    shares = scans.allowed / scans.allowed.sum(axis=1, keepdims=True)
    weights = patient_weights(scans.patients, len(scans))
    weights = weights * (shares @ (1 / np.maximum(weights @ shares, 1)))  # the classes alike
    parents = [[known.index(name)] if name in known else [] for name in scans.classes]
    # A dropped class passes to the new class whose scans it was most often given to.
    is_new = np.array([not own for own in parents])
    called = found["softmax"].argmax(axis=1)
    for dropped in (i for i, name in enumerate(known) if name not in scans.classes):
        if (votes := is_new * ((weights * (called == dropped)) @ shares)).any():
            parents[int(votes.argmax())].append(dropped)
    head = Correction(parents)
    offsets = np.asarray(head.inherited(found["softmax"]))
    head(found["softmax"][:1], found["pooled"][:1])
    penalty = PRIOR_PATIENTS / len(set(scans.patients))
    # Classes that no label tells apart share a correction, and so keep the old odds between them.
    allowed, group = np.unique(scans.allowed, axis=1, return_inverse=True)
    joint = [special.logsumexp(offsets[:, group == g], axis=1) for g in range(allowed.shape[1])]
    fitted = fit_logistic(found["pooled"], allowed, weights, penalty, np.column_stack(joint))
    head.set_weights([part[..., group] for part in fitted])
    return head, _distance(old, found["vector"], likeliest(offsets, scans.allowed), parents)


def _distance(
    old: Tail, vectors: np.ndarray, labels: np.ndarray, parents: list[list[int]]
) -> MahalanobisScore:
    """A class without scans keeps its old mean, moved as far as the other classes' have."""
    present, places = np.unique(labels, return_inverse=True)
    (fitted := MahalanobisScore(len(present))).adapt(vectors, places)
    earlier, means = old.mahalanobis.means(), dict(zip(present, fitted.means(), strict=True))
    moves = [mean - earlier[parents[c][0]] for c, mean in means.items() if parents[c]]
    move = np.mean(moves, axis=0) if moves else 0
    every = [
        means.get(c, earlier[own[0]] + move if own else vectors[0]) for c, own in enumerate(parents)
    ]
    origin, whitening, _ = fitted.get_weights()
    distance = MahalanobisScore(len(parents), adapted=True)
    distance.build(vectors.shape)
    distance.set_weights([origin, whitening, (np.array(every) - origin) @ whitening])
    return distance


def _corrected(head: keras.Model, correction: Correction) -> keras.Model:
    features = keras.Input(head.input_shape[1:])
    outputs, name = replay(head, features)[0], f"correction_{len(head.layers)}"
    last = Correction(correction.parents, name=name)
    logits = last(outputs["logits"], layers.GlobalAveragePooling2D(name=f"{name}_pool")(features))
    last.set_weights(correction.get_weights())
    return keras.Model(features, outputs | {"logits": logits}, name="head")


def _lesion_map(
    old: Tail, scans: Examples, found: Scores, parents: list[list[int]]
) -> LesionMap | None:
    """Classes that the old model knew keep their maps."""
    if old.lesion_map is None:
        return None
    layer = LesionMap(len(scans.classes), old.lesion_map.shift, name="lesion_map")
    layer.adapt(found["middle"], scans.allowed)
    kernel, earlier = layer.kernel.numpy(), old.lesion_map.kernel.numpy()
    layer.kernel.assign(
        [
            earlier[own].mean(axis=0) if own else row
            for own, row in zip(parents, kernel, strict=True)
        ]
    )
    return layer
