"""Run every analysis on a model's outputs, and gather the results as `metrics.json` holds them."""

import math
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from itertools import combinations
from typing import Any

import numpy as np

from octkeras.attribution.faithfulness import localisation_score
from octkeras.contract import FORMAT_VERSION, NOTICE, SWEEP, Decision, Reason
from octkeras.data.examples import is_right
from octkeras.evaluation import conformal, triage
from octkeras.evaluation.bootstrap import PatientBootstrap
from octkeras.evaluation.calibration import class_reliability, reliability
from octkeras.evaluation.classification import classification
from octkeras.evaluation.comparison import mcnemar
from octkeras.evaluation.evidence import Evidence
from octkeras.evaluation.guarantees import caveats
from octkeras.evaluation.signals import by_correctness, correlation, distribution

type Metrics = dict[str, Any]

UNCERTAINTIES = ("entropy", "mutual_information", "variation_ratio", "mc_std", "confidence")


def measure(evidence: Evidence, *, seed: int = 0) -> Metrics:
    """Every number in the report, ready for JSON. What is undefined or was not run is None.

    Nothing is fitted on these scans: temperature and thresholds are the model's own.
    """
    bootstrap = PatientBootstrap(evidence.patients, seed=seed)
    history, faithfulness = evidence.history, evidence.faithfulness
    return plain(
        {
            "accuracy": evidence.correct.mean(),
            "format_version": FORMAT_VERSION,
            "title": evidence.title,
            "notice": NOTICE,
            "notes": evidence.notes,
            "omitted": evidence.omitted,
            "model": evidence.metadata,
            "data": _data(evidence, bootstrap),
            "classification": _classification(evidence, bootstrap),
            "triage": _triage(evidence, bootstrap),
            "conformal": _conformal(evidence, bootstrap),
            "calibration": _calibration(evidence),
            "uncertainty": {
                name: _signal(evidence, evidence.outputs[name]) for name in UNCERTAINTIES
            },
            "localisation": {
                name: _signal(evidence, scores) for name, scores in _localisation(evidence).items()
            },
            "correlations": _correlations(evidence),
            "ood": _ood(evidence),
            "heads": _heads(evidence),
            "faithfulness": None if faithfulness is None else faithfulness.to_dict("records"),
            "history": None if history is None else history.to_dict("records"),
            "caveats": caveats(evidence.metadata),
            "by_source": _by_source(evidence, bootstrap),
            "mistakes": evidence.mistakes,
        }
    )


def _data(evidence: Evidence, bootstrap: PatientBootstrap) -> Metrics:
    classes, groups = evidence.metadata.classes, evidence.groups
    return {
        "scans": len(evidence.labels),
        "patients": len(set(evidence.patients)),
        "by_class": {
            name: {"scans": mask.sum(), "patients": bootstrap.patients(mask)}
            for name, mask in groups.items()
        },
        "absent": [name for name in classes if name not in groups],
        "unknown": [name for name, mask in groups.items() if not evidence.allowed[mask].any()],
        "partial": [name for name, mask in groups.items() if evidence.allowed[mask][0].sum() > 1],
        "unfamiliar": np.sum(~evidence.outputs.get("familiar", np.ones(1, bool))),
    }


def _classification(evidence: Evidence, bootstrap: PatientBootstrap) -> Metrics:
    classes = evidence.metadata.classes
    # A partial label counts towards accuracy, but says nothing of any one class.
    exact = evidence.allowed.sum(axis=1) <= 1
    truth = np.where(exact, evidence.truth, -1) if not exact.any() else evidence.truth[exact]
    exact = exact | ~exact.any()
    among = bootstrap if exact.all() else PatientBootstrap(evidence.patients[exact])
    scores = classification(evidence.outputs["probabilities"][exact], truth, among)
    return {
        "accuracy": bootstrap.share(evidence.correct),
        "macro": scores.macro,
        "by_class": dict(zip(classes, scores.by_class, strict=True)),
        "confusion": {
            name: np.bincount(evidence.predicted[mask], minlength=len(classes))
            for name, mask in evidence.groups.items()
        },
    }


def _by_source(evidence: Evidence, bootstrap: PatientBootstrap) -> Metrics | None:
    if evidence.sources is None or len(names := np.unique(evidence.sources)) < 2:
        return None
    decisions, correct = evidence.outputs["decision"], evidence.correct
    covered = (evidence.outputs["prediction_set"] & evidence.allowed).any(axis=1)
    return {
        name: {
            "accuracy": bootstrap.share(correct, mask),
            "coverage": bootstrap.share(covered, mask & (evidence.truth >= 0), per_patient=True),
            **triage.buckets(decisions, correct, bootstrap, among=mask),
        }
        for name, mask in zip(names, evidence.sources == names[:, None], strict=True)
    }


def _triage(evidence: Evidence, bootstrap: PatientBootstrap) -> Metrics:
    decisions, correct = evidence.outputs["decision"], evidence.correct
    return {
        **triage.buckets(decisions, correct, bootstrap),
        "by_class": {
            name: triage.buckets(decisions, correct, bootstrap, among=mask)
            for name, mask in evidence.groups.items()
        },
        "reasons": {
            reason.name.lower(): np.sum(evidence.outputs["reason"] == reason) for reason in Reason
        },
        "aurc": triage.risk_coverage(evidence.outputs["entropy"], correct).aurc,
        "best_aurc": triage.risk_coverage(~correct, correct).aurc,
    }


def _conformal(evidence: Evidence, bootstrap: PatientBootstrap) -> Metrics | None:
    classes, fitted = evidence.metadata.classes, evidence.metadata.fitted
    sets = evidence.outputs["prediction_set"].astype(bool)
    truth = evidence.best_allowed(sets)  # any class of a partial label covers it
    if not (known := truth >= 0).any():
        return None
    groups = {name: mask for name, mask in evidence.groups.items() if known[mask].any()}
    pairs = {name: conformal.pairings(sets[mask]) for name, mask in groups.items()}
    sweep = {
        level: conformal.prediction_sets(evidence.outputs["probabilities"], fitted.sweep[level])
        for level in sorted(fitted.sweep, key=float)
    }
    return {
        "target": fitted.coverage,
        "coverage": conformal.coverage(sets, truth, bootstrap),
        "by_class": {
            name: conformal.coverage(sets, truth, bootstrap, among=mask)
            for name, mask in groups.items()
        },
        "ambiguity_test": conformal.ambiguity_test(sets[known], truth[known]),
        "pairings": [
            {
                "classes": [classes[index] for index in members],
                "scans": count,
                "by_class": {name: own[members] for name, own in pairs.items() if members in own},
            }
            for members, count in conformal.pairings(sets[known]).items()
        ],
        "sweep": {
            level: conformal.coverage(s, evidence.best_allowed(s), bootstrap)
            for level, s in sweep.items()
        },
        "out_of_reach": sorted(set(SWEEP) - set(map(float, sweep))),
    }


def _calibration(evidence: Evidence) -> Metrics | None:
    known = evidence.truth >= 0
    if not known.any():
        return None
    logits, truth = evidence.outputs["logits"][known], evidence.truth[known]
    stages = {"before": 1.0, "after": evidence.metadata.fitted.temperature}
    return {
        "temperature": stages["after"],
        **{stage: reliability(logits, truth, temperature=t) for stage, t in stages.items()},
        "by_class": {
            name: {
                stage: class_reliability(logits, truth, index, temperature=t)
                for stage, t in stages.items()
            }
            for index, name in enumerate(evidence.metadata.classes)
            if name in evidence.groups
        },
    }


def _signal(evidence: Evidence, values: np.ndarray) -> Metrics:
    return {
        "overall": by_correctness(values, evidence.correct),
        "by_class": {
            name: by_correctness(values[mask], evidence.correct[mask])
            for name, mask in evidence.groups.items()
        },
    }


def _localisation(evidence: Evidence) -> dict[str, np.ndarray]:
    """A score [n] for each kind of map, NaN where a scan has no map or a blank one."""
    scores = {}
    if "heatmap" in evidence.outputs:
        scores["grad_cam"] = localisation_score(evidence.outputs["heatmap"])
    if evidence.attention is not None:
        rows, maps = evidence.attention
        scores["attention"] = np.full(len(evidence.labels), np.nan)
        scores["attention"][np.asarray(rows, int)] = localisation_score(maps)
    return scores


def _correlations(evidence: Evidence) -> Metrics:
    signals = {
        "entropy": evidence.outputs["entropy"],
        "set_size": evidence.outputs["prediction_set"].sum(axis=1),
    }
    if "heatmap" in evidence.outputs:
        signals["localisation"] = localisation_score(evidence.outputs["heatmap"])
    return {
        name: {
            f"{first}_and_{second}": correlation(signals[first][mask], signals[second][mask])
            for first, second in combinations(signals, 2)
        }
        for name, mask in evidence.groups.items()
    }


def _ood(evidence: Evidence) -> Metrics | None:
    foreign = evidence.ood_outputs
    if foreign is None or not len(foreign["decision"]):
        return None
    # A disease that the model never saw is not a scan that rejection ought to let in.
    good, decisions = evidence.outputs["ood_score"][evidence.truth >= 0], foreign["decision"]
    images = PatientBootstrap(np.arange(len(decisions)))
    return {
        "images": len(decisions),
        **{decision.name.lower(): images.share(decisions == decision) for decision in Decision},
        **asdict(triage.separation(good, foreign["ood_score"])),
        "scores": {"good": distribution(good), "foreign": distribution(foreign["ood_score"])},
    }


def _heads(evidence: Evidence) -> Metrics | None:
    if evidence.softmax_logits is None:
        return None
    softmax = is_right(evidence.softmax_logits, evidence.allowed)
    return {
        "trees_accuracy": evidence.correct.mean(),
        "softmax_accuracy": softmax.mean(),
        "mcnemar": mcnemar(evidence.correct, softmax, patients=evidence.patients),
    }


def plain(item: Any) -> Any:
    """Turn dataclasses and NumPy values into what JSON holds. It has no NaN or infinity."""
    if is_dataclass(item):
        item = vars(item)
    if isinstance(item, np.ndarray | np.generic):
        item = item.tolist()
    if isinstance(item, Mapping):
        return {str(key): plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [plain(value) for value in item]
    return None if isinstance(item, float) and not math.isfinite(item) else item
