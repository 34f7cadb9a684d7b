"""The report in plain sentences, for the top of the page and for the terminal."""

from collections.abc import Iterator

from octkeras.evaluation.formatting import counted, level, number, percent, with_interval
from octkeras.evaluation.measure import Metrics

_FEW_PATIENTS = 30
_USUAL_UNFAMILIAR = 0.1


def summary_lines(metrics: Metrics) -> list[str]:
    """What to bear in mind, then what was found, from the result of `measure`."""
    return [*caveats(metrics), *findings(metrics)]


def caveats(metrics: Metrics) -> Iterator[str]:
    """What changes how every number should be read."""
    data = metrics["data"]
    if metrics["model"]["split_by"] == "image":
        yield (
            "This model's data were split by image, not by patient. It may have trained on other "
            "scans of the patients it is tested on, so every figure here can be too good, and no "
            "guarantee holds for new patients."
        )
    else:
        yield from metrics["caveats"]
    yield from metrics["notes"]
    if (
        data["unfamiliar"] > _USUAL_UNFAMILIAR * data["scans"]
        and metrics["model"]["calibration"]["trusts_unfamiliar"]
    ):
        yield (
            f"{percent(data['unfamiliar'] / data['scans'])} of these scans are unlike those that "
            "calibrated the model. Their labels stand, but no guarantee covers them."
        )
    if data["patients"] < _FEW_PATIENTS:
        yield f"With {counted(data['patients'], 'patient')}, read the intervals, not the values."
    if data["unknown"]:
        scans = sum(data["by_class"][name]["scans"] for name in data["unknown"])
        trusted = sum(
            metrics["triage"]["by_class"][name]["trust"]["share"]["count"]
            for name in data["unknown"]
        )
        yield (
            f"The model has no class for {', '.join(data['unknown'])}: {counted(scans, 'scan')}, "
            f"counted as wrong. It trusted its answer on {trusted:,} of them."
        )
    if data["absent"]:
        yield f"Not tested, because the data hold no such scan: {', '.join(data['absent'])}."


def findings(metrics: Metrics) -> Iterator[str]:
    """The results that decide whether a model can be relied on."""
    for topic in (_accuracy, _triage, _sources, _coverage, _calibration, _rejection, _faithfulness):
        yield from topic(metrics)


def _accuracy(metrics: Metrics) -> Iterator[str]:
    data, scores = metrics["data"], metrics["classification"]
    yield (
        f"Accuracy is {with_interval(scores['accuracy'])} on {counted(data['scans'], 'scan')} "
        f"from {counted(data['patients'], 'patient')}."
    )
    recalls = {name: one["recall"] for name, one in scores["by_class"].items()}
    recalls = {name: recall for name, recall in recalls.items() if recall["value"] is not None}
    if len(recalls) > 1:
        name = min(recalls, key=lambda name: recalls[name]["value"])
        if recalls[name]["value"] < 1:
            yield f"The class found least often is {name}: {with_interval(recalls[name])}."


def _triage(metrics: Metrics) -> Iterator[str]:
    triage = metrics["triage"]
    trust, refer, reject = (
        percent(triage[name]["share"]["value"]) for name in ("trust", "refer", "reject")
    )
    yield (
        f"Of all scans, {trust} are trusted, {refer} referred to a person and {reject} rejected."
    )
    right = triage["trust"]["accuracy"]
    if not right["total"]:
        return
    yield (
        f"Accuracy among trusted scans is {with_interval(right)}, with "
        f"{counted(right['total'] - right['count'], 'error')} in {right['total']:,}."
    )
    if (bound := metrics["model"]["calibration"]["max_risk"]) and not metrics["caveats"]:
        exceeded = " These scans clearly exceed that." if 1 - right["high"] > bound else ""
        yield (
            f"The error among trusted scans was certified to be at most {level(bound)}, counting "
            f"one scan of each patient.{exceeded}"
        )


def _sources(metrics: Metrics) -> Iterator[str]:
    for name, found in (metrics["by_source"] or {}).items():
        trust = found["trust"]
        yield (
            f"In {name}, accuracy is {percent(found['accuracy']['value'])}; "
            f"{percent(trust['share']['value'])} are trusted, with "
            f"{counted(trust['accuracy']['total'] - trust['accuracy']['count'], 'error')}."
        )


def _coverage(metrics: Metrics) -> Iterator[str]:
    if (conformal := metrics["conformal"]) is None:
        return
    target, found = conformal["target"], conformal["coverage"]["by_patient"]
    yield (
        "Prediction sets, the classes that the model cannot rule out, hold the true class for "
        f"{with_interval(found)} of a patient's scans, "
        f"{'clearly short of' if found['high'] < target else 'against'} a target of "
        f"{level(target)}. The mean set size is {number(conformal['coverage']['mean_size'], 2)}."
    )
    if unknown := metrics["data"]["unknown"]:
        yield f"That coverage leaves out {', '.join(unknown)}, which no set of this model can hold."
    short = [
        f"{name} ({percent(one['by_patient']['value'])})"
        for name, one in conformal["by_class"].items()
        if one["by_patient"]["high"] < target
    ]
    if short:
        yield f"Coverage is clearly below the target for {', '.join(short)}."


def _calibration(metrics: Metrics) -> Iterator[str]:
    if (calibration := metrics["calibration"]) is not None:
        after, before = (number(100 * calibration[key]["ece"], 1) for key in ("after", "before"))
        yield (
            f"Stated confidence differs from accuracy by {after} percentage points on average "
            f"({before} before temperature scaling)."
        )


def _rejection(metrics: Metrics) -> Iterator[str]:
    if (ood := metrics["ood"]) is not None:
        yield (
            f"Of {counted(ood['images'], 'foreign image')} that ought to be rejected, it rejected "
            f"{ood['reject']['count']:,} and trusted {ood['trust']['count']:,}."
        )


def _faithfulness(metrics: Metrics) -> Iterator[str]:
    methods = (metrics["faithfulness"] or [])[:-1]  # the last row is the control
    for beats, verdict in ((True, "beat"), (False, "were not shown to beat")):
        if names := [row["method"] for row in methods if row["beats_chance"] == beats]:
            yield f"The heatmaps ({', '.join(names)}) {verdict} random maps."
