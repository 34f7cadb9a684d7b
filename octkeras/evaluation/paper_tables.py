"""A report's metrics, laid out as the DAVis-Net paper's Tables 9 to 14."""

from typing import Any, NamedTuple

from octkeras.evaluation.measure import Metrics


class Table(NamedTuple):
    title: str
    rows: list[dict[str, Any]]
    plot: tuple[str, ...]


def paper_tables(metrics: Metrics) -> dict[str, Table]:
    """The tables by file name. `scores` has precision, recall and F1 by class."""
    scores, sets, triage = metrics["classification"], metrics["conformal"], metrics["triage"]
    calibration, floors = metrics["calibration"], metrics["model"]["calibration"]["sweep"]
    by_class = [
        {"class": name, **{key: score["value"] for key, score in row.items()}, **_intervals(row)}
        for name, row in [*scores["by_class"].items(), ("macro", scores["macro"])]
    ]
    before_after = [
        {"metric": name, **{when: calibration[when][name.lower()] for when in ("before", "after")}}
        for name in ("ECE", "MCE", "Brier", "NLL")
    ]
    sweep = [
        {
            "target": level,
            "threshold": 1 - min(floors[level]),
            "coverage": row["by_scan"]["value"],
            "mean set size": row["mean_size"],
            "multi-label sets": row["ambiguous"]["count"],
        }
        for level, row in sets["sweep"].items()
    ]
    pairings = [
        {"set": ", ".join(row["classes"]), "scans": row["scans"]}
        | {f"truly {name}": row["by_class"].get(name, 0) for name in scores["by_class"]}
        for row in sets["pairings"]
    ]
    correlations = [
        {"class": name, **{pair.replace("_", " "): it["r"] for pair, it in row.items()}}
        for name, row in metrics["correlations"].items()
    ]
    buckets = [{"bucket": name, **_bucket(triage[name])} for name in ("trust", "refer", "reject")]
    triage_by_class = [
        {"class": name, "F1": scores["by_class"].get(name, {}).get("f1", {}).get("value")}
        | {f"{b} {key}": x for b in ("trust", "refer") for key, x in _bucket(row[b]).items()}
        for name, row in triage["by_class"].items()
    ]
    return {
        "scores": Table("Scores by class", by_class, ("precision", "recall", "f1", "auc")),
        "table-09": Table(
            "Calibration before and after temperature", before_after, ("before", "after")
        ),
        "table-10": Table("Conformal sets by target", sweep, ("coverage", "mean set size")),
        "table-11": Table("Classes that share a set", pairings, ("scans",)),
        "table-12": Table("Pearson correlations", correlations, tuple(correlations[0])[1:]),
        "table-13": Table("Triage", buckets, ("share", "accuracy")),
        "table-14": Table(
            "Triage by class", triage_by_class, ("trust share", "trust accuracy", "F1")
        ),
    }


def _intervals(scores: Metrics) -> dict[str, Any]:
    ends = {"from": "low", "to": "high"}
    return {f"{key} {word}": it[end] for key, it in scores.items() for word, end in ends.items()}


def _bucket(bucket: Metrics) -> dict[str, Any]:
    share, accuracy = bucket["share"], bucket["accuracy"]
    return {"scans": share["count"], "share": share["value"], "accuracy": accuracy["value"]}
