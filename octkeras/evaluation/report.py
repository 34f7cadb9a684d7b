"""The page from which a team decides whether a model can be trusted on its scans."""

import json
import os
from pathlib import Path

from octkeras.evaluation import plots
from octkeras.evaluation.evidence import Evidence
from octkeras.evaluation.figures import render as draw
from octkeras.evaluation.measure import Metrics, measure
from octkeras.evaluation.page import render, write_text
from octkeras.evaluation.summary import caveats, findings, summary_lines

__all__ = ["summary_lines", "write_report"]


def write_report(evidence: Evidence, folder: str | os.PathLike[str]) -> Metrics:
    """Write `metrics.json` and a self-contained `report.html` in a folder; return the metrics."""
    metrics = measure(evidence)
    page = render(
        "report.html",
        **metrics
        | {"title": evidence.title or "Evaluation report", "caveats": list(caveats(metrics))},
        guaranteed=not metrics["caveats"],
        findings=list(findings(metrics)),
        figures=_figures(evidence, metrics),
        galleries=evidence.galleries,
    )
    write_text(Path(folder, "metrics.json"), json.dumps(metrics, indent=2, allow_nan=False) + "\n")
    write_text(Path(folder, "report.html"), page)
    return metrics


def _figures(evidence: Evidence, metrics: Metrics) -> dict[str, bytes]:
    """Each figure that these data can support, as SVG."""
    figures = {
        "triage": draw(plots.triage_shares, metrics["triage"]["by_class"]),
        "selective": draw(plots.accuracy_against_coverage, evidence),
        "uncertainty": draw(plots.signal_boxes, metrics["uncertainty"]),
    }
    if metrics["classification"]["macro"]["auc"]["value"] is not None:
        figures["roc"] = draw(plots.roc_curves, evidence)
    if metrics["conformal"]:
        figures["sets"] = draw(plots.set_coverage, metrics["conformal"])
    if metrics["calibration"]:
        figures["reliability"] = draw(plots.reliability_diagrams, metrics["calibration"])
    if metrics["localisation"]:
        figures["localisation"] = draw(plots.signal_boxes, metrics["localisation"])
    if metrics["ood"] and evidence.ood_outputs:
        figures["ood"] = draw(plots.ood_scores, evidence, evidence.ood_outputs["ood_score"])
    if metrics["history"]:
        figures["training"] = draw(plots.training_curves, evidence.history)
    return figures
