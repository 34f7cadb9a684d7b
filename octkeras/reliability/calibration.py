"""Fit a tail's reliability layers. Training, recalibration and export all come here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from octkeras.contract import SWEEP, Calibration, Decision, OctkerasError
from octkeras.data.examples import Examples
from octkeras.reliability.conformal import conformal_floors
from octkeras.reliability.perturbation import harmless_change
from octkeras.reliability.risk import Outcomes, certify
from octkeras.reliability.tail import Tail
from octkeras.runs.settings import Rules
from octkeras.splits.sample_size import check_rules, patients_for_coverage

type Trunk = Callable[[np.ndarray], Mapping[str, Any]]
"""From uint8 scans to the trunk's outputs, in Keras or in ONNX Runtime."""
type Measures = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Prospects:
    """How the thresholds treat the calibration scans themselves.

    Attributes:
        trusted: The share trusted, at the chosen coverage and at each of `SWEEP`.
        hardest: The rows of the scans whose own label the model finds least probable.
    """

    trusted: dict[float, float]
    hardest: np.ndarray


def adapt_tail(
    tail: Tail,
    trunk: Trunk,
    rules: Rules,
    *,
    validation: Examples,
    calibration: Examples,
    train: Examples | None = None,
    risk: Examples | None = None,
    twin: Trunk | None = None,
) -> Prospects:
    """Fit each layer on its own patients, running the trunk once a scan.

    Args:
        train: Gives the rejection statistics. Without it, they and their threshold both stay: a
            new threshold alone would admit whatever the new scans hold.
        validation: Gives the temperature.
        calibration: Gives the thresholds.
        risk: Tests the entropy threshold, if `rules.max_risk` is set.
        twin: The same trunk in another precision. It takes half of `train`, so that the way in
            which the two differ does not count as foreign.
    """
    classes, labels, patients = tail.metadata.classes, calibration.labels, calibration.patients
    check_rules(rules, classes, np.array(classes)[labels], patients)
    _check_apart(train=train, validation=validation, calibration=calibration, risk=risk)
    represent, measure = measurer(tail.represent, trunk), measurer(tail.measure, trunk)

    if train is not None:
        familiar = _in_turns(trunk, twin) if twin else trunk
        familiar = _tolerant(familiar) if rules.tolerant_rejection else familiar
        vectors = measurer(tail.represent, familiar)(train, "Rejection")["vector"]
        tail.mahalanobis.adapt(vectors, train.labels)
    tail.temperature.adapt(represent(validation, "Temperature")["logits"], validation.labels)

    measures = measure(calibration, "Thresholds")
    probabilities = _numpy(tail.temperature(measures["logits"]))
    tail.conformal.coverage = rules.coverage
    tail.conformal.class_conditional = rules.class_conditional
    tail.conformal.adapt(probabilities, labels, patients)

    triage, max_ood_score = tail.triage, tail.triage.max_ood_score.numpy()
    triage.max_spread = rules.max_spread
    triage.always_refer = tuple(map(classes.index, rules.always_refer))
    triage.adapt(
        measures["entropy"],
        _numpy(tail.mahalanobis(measures["vector"])),
        patients,
        entropy_quantile=None if rules.max_risk else rules.entropy_quantile,
        ood_quantile=rules.ood_quantile,
    )
    if train is None:
        triage.max_ood_score.assign(max_ood_score)
    if rules.max_risk:
        if risk is None:
            raise OctkerasError("max_risk needs `risk` patients, who set no other threshold.")
        risk = risk.one_per_patient()
        test = _outcomes(tail, measure(risk, "Risk"), risk)
        guide = _outcomes(tail, measures, calibration)
        triage.max_entropy.assign(certify(guide, test, rules.max_risk))
    record = _record(tail, rules, probabilities, calibration)
    tail.metadata = replace(tail.metadata, calibration=record)

    scores = tail.decide(measures)
    trusted = {}
    for level, floors in (record.sweep | {str(rules.coverage): record.floors}).items():
        decisions = triage(scores | {"prediction_set": probabilities >= floors})["decision"]
        trusted[float(level)] = float(np.mean(_numpy(decisions) == Decision.TRUST))
    hardest = np.argsort(probabilities[np.arange(len(labels)), labels])[:3]
    return Prospects(trusted, calibration.rows[hardest])


def measurer(step: Callable[[Any], Any], trunk: Trunk) -> Callable[[Examples, str], Measures]:
    """A function that gives a `step` of the tail on each scan, and keeps no feature map."""
    from_trunk = tf.function(step, reduce_retracing=True, autograph=False)

    def measure(examples: Examples, title: str) -> Measures:
        batches = []
        with tqdm(desc=title, total=len(examples), leave=False, disable=None) as bar:
            for scans in examples.batches(16):
                batches.append(keras.tree.map_structure(_numpy, from_trunk(dict(trunk(scans)))))
                bar.update(len(scans))
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    return measure


def _in_turns(*trunks: Trunk) -> Trunk:
    turns = cycle(trunks)
    return lambda scans: next(turns)(scans)


def _tolerant(trunk: Trunk) -> Trunk:
    """The trunk, shown each scan after a harmless change."""
    rng = np.random.default_rng(0)
    return lambda scans: trunk(np.stack([harmless_change(scan, rng) for scan in scans]))


def _check_apart(**groups: Examples | None) -> None:
    roles: dict[object, str] = {}
    for role, examples in groups.items():
        for patient in () if examples is None else examples.patients.tolist():
            if roles.setdefault(patient, role) != role:
                raise OctkerasError(
                    f"Patient {patient} is in both {roles[patient]} and {role}. The guarantees "
                    "need different patients in each."
                )


def _outcomes(tail: Tail, measures: Measures, examples: Examples) -> Outcomes:
    trusted = _numpy(tail.decide(measures)["decision"]) == Decision.TRUST
    return Outcomes(measures["entropy"], trusted, measures["logits"].argmax(1) != examples.labels)


def _record(tail: Tail, rules: Rules, probabilities: np.ndarray, scans: Examples) -> Calibration:
    def threshold(variable: keras.Variable) -> float | None:
        return None if math.isinf(value := float(variable.numpy())) else value

    def floors(coverage: float) -> tuple[float, ...]:
        arguments = (scans.labels, scans.patients, coverage, rules.class_conditional)
        return tuple(conformal_floors(probabilities, *arguments).tolist())

    groups = scans.labels if rules.class_conditional else np.zeros(len(scans))
    fewest = min(len(set(scans.patients[groups == group])) for group in set(groups))
    return Calibration(
        temperature=float(tail.temperature.temperature.numpy()),
        coverage=rules.coverage,
        class_conditional=rules.class_conditional,
        floors=floors(rules.coverage),
        sweep={str(c): floors(c) for c in SWEEP if patients_for_coverage(c) <= fewest},
        entropy_threshold=threshold(tail.triage.max_entropy),
        spread_threshold=rules.max_spread,
        ood_threshold=threshold(tail.triage.max_ood_score),
        always_refer=rules.always_refer,
        max_risk=rules.max_risk,
        scans=len(scans),
        patients=len(set(scans.patients)),
    )


_numpy = keras.ops.convert_to_numpy
