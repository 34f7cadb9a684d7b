"""Judge a model on labelled eyes, and set the eye's threshold on them."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from octkeras.contract import FORMAT_VERSION, NOTICE, EyeRule, Metadata, OctkerasError
from octkeras.data.entries import label_classes, patient_of_source
from octkeras.data.examples import allowed_classes
from octkeras.data.eye_labels import eye_sources
from octkeras.data.listing import match_classes
from octkeras.data.loading import Identity, with_sketches
from octkeras.data.scans import ScanError
from octkeras.data.writing import write_rows
from octkeras.deploy.eyes import EYE_COLUMNS, by_eye, healthy_class
from octkeras.deploy.predictor import Predictor
from octkeras.deploy.rows import Row
from octkeras.evaluation.bootstrap import PatientBootstrap
from octkeras.evaluation.formatting import counted, level, with_interval
from octkeras.evaluation.measure import Metrics, plain
from octkeras.evaluation.page import render, write_text
from octkeras.reliability.quantiles import conformal_quantile
from octkeras.splits.assignment import inseparable
from octkeras.splits.sample_size import patients_for_coverage, steady_coverage


@dataclass(frozen=True, eq=False)
class JudgedEyes:
    """`eyes` has `EYE_COLUMNS` and `truth`, and `frames` is a loaded table. Both have `case`."""

    eyes: pd.DataFrame
    frames: pd.DataFrame
    errors: list[ScanError]

    def keeping(self, frames: pd.DataFrame) -> JudgedEyes:
        """Only the eyes that lost no frame."""
        lost = set(self.frames["case"].drop(frames.index))
        frames = frames[~frames["case"].isin(lost)]
        return JudgedEyes(self.eyes[~self.eyes["case"].isin(lost)], frames, self.errors)

    def patients(self) -> np.ndarray:
        """For each eye. One with no patient id counts as a patient of its own."""
        frames = self.frames.assign(
            patient=self.frames["patient"].replace("", np.nan).fillna(self.frames["case"])
        )
        groups = dict(zip(frames["case"], inseparable(frames), strict=True))
        return np.array([str(groups.get(case, case)) for case in self.eyes["case"]])


def judge_eyes(predictor: Predictor, listed: pd.DataFrame) -> JudgedEyes:
    listed = listed.assign(label=match_classes(listed["label"], predictor.metadata.classes))
    entries = listed.to_dict("index")
    frames, identities, errors = list[Row](), list[Identity](), list[ScanError]()
    truths: dict[str, str] = {}

    def rows() -> Iterator[Row]:
        for it in tqdm(
            predictor.verdicts(eye_sources(listed)), unit=" scans", leave=False, disable=None
        ):
            entry = entries[it.found.label]
            case = entry["source"] + it.found.case
            if truths.setdefault(case, entry["label"]) != entry["label"]:
                raise OctkerasError(
                    f"{it.row['path']} is labelled {entry['label']}, and other scans of its eye "
                    f"{truths[case]}. Give an eye one label, or tell the eyes apart in a CSV."
                )
            if it.scan is None:
                errors.append(ScanError(it.row["path"], it.row["reason"]))
            else:
                own = entry["patient"] or patient_of_source(
                    entry["source"], it.row["patient"] or ""
                )
                frames.append(
                    entry
                    | {"path": it.scan.path, "frame": it.scan.frame, "case": case, "patient": own}
                )
                identities.append(Identity.of(it.scan))
            yield it.row | {"case": case}

    eyes = pd.DataFrame(by_eye(rows(), predictor.metadata))
    if not frames:
        raise OctkerasError(f"No scan can be read. {errors[0] if errors else ''}")
    table = with_sketches(pd.DataFrame(frames), dict(enumerate(identities)))
    return JudgedEyes(eyes.assign(truth=eyes["case"].map(truths)), table, errors)


def fit_eye_rule(
    judged: JudgedEyes, metadata: Metadata, coverage: float | None, data: object
) -> EyeRule:
    """A threshold under which at most `1 - coverage` of diseased eyes are trusted as healthy.

    It is a conformal quantile, in which each patient counts once. It is never above the default.
    """
    if (healthy := healthy_class(metadata)) is None:
        raise OctkerasError("An eye's threshold needs a healthy class. Name it with `healthy`.")
    diseased = _diseased(judged.eyes, healthy) & (judged.eyes["decision"] != "error").to_numpy()
    patients = judged.patients()[diseased]
    count = len(set(patients))
    coverage = coverage or steady_coverage(count)
    if count < (needed := patients_for_coverage(coverage)):
        raise OctkerasError(
            f"{level(coverage)} coverage of eyes needs at least {needed} patients with a diseased "
            f"eye; {data} has {count}. Add patients, or pass a lower `coverage`."
        )
    # An eye whose label is a disease is not trusted as healthy at any threshold.
    eyes = judged.eyes[diseased]
    suspicion = np.where(eyes["label"] == healthy, eyes["suspicion"], math.inf)
    limit = min(-conformal_quantile(-suspicion, coverage, patients), EyeRule.max_suspicion)
    return replace(metadata.eyes, max_suspicion=limit, coverage=coverage, patients=count)


def guarantee(rule: EyeRule) -> list[str]:
    if rule.coverage is None:
        return ["The model was not calibrated on eyes, so nothing is guaranteed about them."]
    return [
        f"At most {level(round(1 - rule.coverage, 6))} of diseased eyes are trusted as healthy, on "
        f"average over patients like the {rule.patients:,} who calibrated this."
    ]


def write_eye_report(
    judged: JudgedEyes, metadata: Metadata, title: str, notes: list[str], folder: Path
) -> tuple[Metrics, list[str]]:
    """Write `report.html`, `metrics.json` and `eyes.csv`. Returns the metrics and a summary."""
    eyes, healthy = judged.eyes, healthy_class(metadata)
    share: Callable[..., object] = PatientBootstrap(judged.patients()).share
    called = allowed_classes(eyes["label"].fillna(""), metadata.classes)
    right = (called & allowed_classes(eyes["truth"], metadata.classes)).any(axis=1)
    trusted, diseased = (eyes["decision"] == "trust").to_numpy(), _diseased(eyes, healthy)
    cleared = trusted & (eyes["label"] == healthy).to_numpy()
    found = called.any(axis=1) & (eyes["label"] != healthy).to_numpy()

    def figures(among: np.ndarray) -> Metrics:
        return {
            "accuracy": share(right, among),
            **{
                name: share((eyes["decision"] == name).to_numpy(), among)
                for name in ("trust", "refer", "reject", "error")
            },
            "accuracy_when_trusted": share(right, among & trusted),
        }

    by_class = {
        name: figures((eyes["truth"] == name).to_numpy()) for name in sorted(set(eyes["truth"]))
    }
    mistakes = eyes[trusted & ~right]
    metrics = plain(
        {
            "accuracy": right.mean(),
            "format_version": FORMAT_VERSION,
            "title": title,
            "notice": NOTICE,
            "notes": notes,
            "model": metadata,
            "eyes": {
                "count": len(eyes),
                "patients": len(set(judged.patients())),
                "sensitivity": share(found, diseased),
                "specificity": share((eyes["label"] == healthy).to_numpy(), ~diseased),
                "diseased_trusted_as_healthy": share(cleared, diseased),
                "healthy_trusted": share(cleared, ~diseased),
                **figures(np.ones(len(eyes), bool)),
                "by_class": by_class,
                "mistakes": [
                    {
                        "file": "/".join(Path(it.first_path).parts[-2:]),
                        "truth": it.truth,
                        "label": it.label,
                    }
                    for it in mistakes.itertuples()
                ],
            },
        }
    )
    lines = [*_findings(metrics["eyes"]), *guarantee(metadata.eyes)]
    rows = eyes.astype(object).where(eyes.notna(), None).to_dict("records")
    write_rows(folder / "eyes.csv", rows, [*EYE_COLUMNS, "truth"])
    write_text(folder / "metrics.json", json.dumps(metrics, indent=2, allow_nan=False) + "\n")
    write_text(folder / "report.html", render("eyes.html", **metrics, lines=lines, galleries=()))
    return metrics, [*notes, *lines]


def _diseased(eyes: pd.DataFrame, healthy: str | None) -> np.ndarray:
    return np.array([healthy not in label_classes(truth) for truth in eyes["truth"]], bool)


def _findings(eyes: Metrics) -> Iterator[str]:
    yield (
        f"The label is right for {with_interval(eyes['accuracy'])} of "
        f"{counted(eyes['count'], 'eye')}, from {counted(eyes['patients'], 'patient')}."
    )
    wordings = {
        "sensitivity": "Sensitivity, the diseased eyes that are given a disease",
        "specificity": "Specificity, the healthy eyes that are called healthy",
        "refer": "Referred to a person",
        "accuracy_when_trusted": "Right when trusted",
        "diseased_trusted_as_healthy": "Diseased eyes trusted as healthy",
    }
    for name, wording in wordings.items():
        if (found := eyes[name])["total"]:
            yield f"{wording}: {found['count']:,} of {found['total']:,}, {with_interval(found)}."
