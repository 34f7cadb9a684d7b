"""From a model's scores on held-out patients to its temperature and thresholds, in NumPy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from octkeras.contract import SWEEP, Calibration, Decision, OctkerasError
from octkeras.data.examples import Examples, as_allowed, is_right
from octkeras.reliability.drift import references
from octkeras.reliability.quantiles import conformal_quantile, quantile
from octkeras.reliability.risk import Outcomes, certify
from octkeras.reliability.rules import check_limits, or_infinity, triage
from octkeras.runs.settings import Rules
from octkeras.splits.sample_size import check_rules, patients_for_coverage

type Scores = dict[str, np.ndarray]
"""The outputs that no threshold changes: `logits`, `entropy`, `mc_std`, `ood_score` and checks."""
REJECTION = (
    *("ood_threshold", "unreadable_threshold", "far_threshold", "novelty_threshold"),
    *("other_disease_threshold", "added_classes", "trusts_unfamiliar"),
)
"""The fields of `Calibration` that are fitted with a layer's weights, and stay while those do."""


class Scored(NamedTuple):
    scans: Examples
    scores: Scores


@dataclass(frozen=True, eq=False)
class Prospects:
    """How the thresholds treat the calibration scans themselves.

    Attributes:
        trusted: The share trusted, at the chosen coverage and at each of `SWEEP`.
        hardest: The rows of the scans whose own label the model finds least probable.
    """

    trusted: dict[float, float]
    hardest: np.ndarray


def held_out(roles: Mapping[str, Examples], rules: Rules) -> dict[str, Examples]:
    """The scans whose scores `fit_thresholds` takes."""
    found = {role: roles[role] for role in ("validation", "calibration")}
    certifies = rules.max_risk and "risk" in roles
    return found | ({"risk": roles["risk"].one_per_patient()} if certifies else {})


def fit_thresholds(
    rules: Rules,
    rejection: Mapping[str, Any],
    *,
    validation: Scored,
    calibration: Scored,
    risk: Scored | None = None,
) -> tuple[Calibration, Prospects]:
    """Fit the temperature on `validation` and the thresholds on `calibration`.

    Args:
        rejection: The fields of `REJECTION`.
        risk: One scan each of other patients, which tests the entropy threshold for `max_risk`.
    """
    scans, scores = calibration
    classes, patients = scans.classes, scans.patients
    coverage = check_rules(rules, classes, np.array([*classes, ""])[scans.labels], patients)
    temperature = fit_temperature(validation.scores["logits"], validation.scans.allowed)
    probabilities = tempered(scores["logits"], temperature)

    def floors(level: float) -> tuple[float, ...]:
        arguments = (scans.allowed, patients, level, rules.class_conditional)
        return tuple(conformal_floors(probabilities, *arguments).tolist())

    groups = [scans.labels == c for c in range(len(classes))] if rules.class_conditional else [...]
    fewest = min(len(set(patients[group])) for group in groups)
    level = None if rules.max_risk else rules.entropy_quantile
    fitted = Calibration(
        temperature=temperature,
        coverage=coverage,
        class_conditional=rules.class_conditional,
        floors=floors(coverage),
        sweep={str(c): floors(c) for c in SWEEP if patients_for_coverage(c) <= fewest},
        entropy_threshold=level and quantile(scores["entropy"], level, patients),
        spread_threshold=rules.max_spread,
        always_refer=rules.always_refer,
        max_risk=rules.max_risk,
        scans=len(scans),
        patients=len(set(patients)),
        **rejection,
    )
    if rules.max_risk:
        if risk is None:
            raise OctkerasError("max_risk needs `risk` patients, who set no other threshold.")
        limit = certify(_outcomes(fitted, calibration), _outcomes(fitted, risk), rules.max_risk)
        fitted = replace(fitted, entropy_threshold=None if math.isinf(limit) else limit)
    trusted = {
        float(level): float(_outcomes(replace(fitted, floors=own), calibration).eligible.mean())
        for level, own in (fitted.sweep | {str(coverage): fitted.floors}).items()
    }
    hardest = np.argsort((probabilities * scans.allowed).max(axis=1))[:3]
    fitted = replace(fitted, sources=references(scans, decide(fitted, classes, scores)))
    return fitted, Prospects(trusted, scans.rows[hardest])


def fit_temperature(logits: ArrayLike, labels: ArrayLike) -> float:
    """The T from 0.05 to 20 that makes held-out `labels` most likely.

    If no scan is misclassified, the likelihood grows without end as T falls. T is then 1.
    """
    logits = np.asarray(logits, float)
    allowed = as_allowed(labels, logits.shape[1])

    def loss(log_t: float) -> float:
        log_p = special.log_softmax(logits / np.exp(log_t), axis=1)
        return -special.logsumexp(np.where(allowed, log_p, -np.inf), axis=1).mean()

    if is_right(logits, allowed).all():
        return 1.0
    best = optimize.minimize_scalar(loss, bounds=np.log([0.05, 20]), method="bounded").x
    return float(np.float32(np.exp(best)))


def conformal_floors(
    probabilities: ArrayLike,
    labels: ArrayLike,
    patients: ArrayLike | None,
    coverage: float,
    class_conditional: bool,
) -> np.ndarray:
    """For each class, the least probability that enters the set.

    A partial label is covered by any of its classes. It belongs to no one class's guarantee.
    """
    probabilities = np.asarray(probabilities)
    allowed = as_allowed(labels, classes := probabilities.shape[1])
    patients = np.arange(len(allowed)) if patients is None else np.asarray(patients)
    # -p ranks as the usual 1 - p does, and loses no digits of a tiny probability.
    scores = -(probabilities * allowed).max(axis=1)
    if class_conditional:
        groups = (allowed & (allowed.sum(axis=1, keepdims=True) == 1)).T
        limits = [conformal_quantile(scores[g], coverage, patients[g]) for g in groups]
    else:
        limits = [conformal_quantile(scores, coverage, patients)] * classes
    return np.maximum(-np.array(limits), 0)


def tempered(logits: np.ndarray, temperature: float) -> np.ndarray:
    return special.softmax(logits / np.float32(temperature), axis=1)


def decide(fitted: Calibration, classes: tuple[str, ...], scores: Scores) -> Scores:
    """What a graph with these thresholds would make of the scores."""
    probabilities = tempered(scores["logits"], fitted.temperature)
    scores = scores | {
        "probabilities": probabilities,
        "confidence": probabilities.max(axis=1),
        "prediction_set": probabilities >= fitted.floors,
    }
    return scores | triage(
        np,
        scores,
        np.eye(len(classes))[probabilities.argmax(axis=1)],
        max_entropy=or_infinity(fitted.entropy_threshold),
        max_ood_score=or_infinity(fitted.ood_threshold),
        max_spread=fitted.spread_threshold,
        always_refer=[classes.index(name) for name in fitted.always_refer],
        added_classes=[classes.index(name) for name in fitted.added_classes],
        limits=check_limits(fitted),
        trusts_unfamiliar=fitted.trusts_unfamiliar,
    )


def _outcomes(fitted: Calibration, scored: Scored) -> Outcomes:
    scans, scores = scored
    trusted = decide(fitted, scans.classes, scores)["decision"] == Decision.TRUST
    return Outcomes(scores["entropy"], trusted, ~is_right(scores["logits"], scans.allowed))
