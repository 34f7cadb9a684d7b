"""Run a model on labelled scans, and write the rows and the report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from tqdm import tqdm

from octkeras.attribution.faithfulness import faithfulness
from octkeras.attribution.overlays import overlay
from octkeras.contract import Decision, OctkerasError
from octkeras.data.scans import ScanError, open_source
from octkeras.data.writing import write_rows
from octkeras.deploy.predictor import BATCH, Predictor
from octkeras.deploy.rows import Row, distrust_marked, error_row, verdict_row
from octkeras.deploy.sessions import Outputs
from octkeras.evaluation.evidence import Evidence
from octkeras.evaluation.explanations import NAMES, Explainer, attention_pictures
from octkeras.evaluation.gallery import Gallery, Picture
from octkeras.evaluation.measure import Metrics
from octkeras.evaluation.report import write_report
from octkeras.runs.folder import BOOSTER
from octkeras.runs.model_files import ModelFiles

ERRORS_SHOWN = 24


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a report should hold beyond the analyses that every one has.

    Attributes:
        per_class: Scans of each class on which explanations are scored. With none, each scan goes
            through the graph once, and Keras weights are not opened.
        outputs: Stand in for the graph's own on the scans.
        ood, ood_rows: The graph's outputs on images that ought to be rejected, and their rows.
        errors: Files that could not be read.
    """

    title: str
    per_class: int
    score_cam: bool = False
    outputs: Outputs | None = None
    ood: Outputs | None = None
    ood_rows: Sequence[Row] = ()
    notes: Sequence[str] = ()
    errors: Sequence[ScanError] = ()


def report_on(
    files: ModelFiles,
    predictor: Predictor,
    table: pd.DataFrame,
    pixels: np.ndarray,
    request: Request,
    folder: Path,
) -> Metrics:
    """Write `report.html`, `metrics.json` and `scans.csv`. The table's index is into `pixels`."""
    rows, metadata = table.index.to_numpy(), predictor.metadata
    starts = tqdm(range(0, len(rows), BATCH), "Evaluating", leave=False, disable=None)
    outputs = request.outputs or predictor.run(
        pixels[rows[start : start + BATCH]] for start in starts
    )
    outputs = distrust_marked(outputs, table["marked"].to_numpy(bool))
    evidence = Evidence(
        metadata,
        table["label"].to_numpy(str),
        table["patient"].to_numpy(str),
        outputs,
        ood_outputs=request.ood,
        notes=tuple(request.notes),
        title=request.title,
        sources=table["source"].to_numpy(str) if "source" in table else None,
    )
    try:
        evidence = replace(evidence, history=files.run.history() if files.run else None)
    except OctkerasError as error:
        evidence = _omitting(evidence, f"The training curves. {error}")
    explainer = Explainer(files, predictor)
    evidence = replace(
        evidence,
        galleries=list(_errors(evidence, table, explainer)),
        mistakes=list(_mistakes(evidence, table, request)),
    )
    evidence = _with_maps(evidence, table, pixels, predictor, explainer, request)
    if metadata.head == "trees":
        evidence = _with_trees(evidence, explainer, request)

    def scan_rows() -> Iterator[dict[str, object]]:
        for i, scan in enumerate(table.itertuples()):
            row = verdict_row(scan.path, scan.frame, _at(outputs, i), metadata)
            yield row | {"truth": scan.label, "patient": scan.patient, "note": scan.note}
        yield from (error_row(error, metadata.classes) for error in request.errors)

    names = predictor.columns()
    names = [
        *names[: names.index("familiar")],
        "truth",
        "patient",
        "familiar",
        "note",
        "reason_code",
    ]
    write_rows(
        folder / "scans.csv",
        ({name: row.get(name) for name in names} for row in scan_rows()),
        names,
    )
    return write_report(evidence, folder)


def _with_maps(
    evidence: Evidence,
    table: pd.DataFrame,
    pixels: np.ndarray,
    predictor: Predictor,
    explainer: Explainer,
    request: Request,
) -> Evidence:
    """Score the CAMs on a seeded sample of each class, and show them on one scan of each."""
    if not request.per_class:
        return _omitting(evidence, "Faithfulness and the maps by class: they were not asked for.")
    rng, has_weights = np.random.default_rng(0), explainer.files.keras is not None
    groups = [rng.permutation(np.flatnonzero(mask)) for mask in evidence.groups.values()]
    sample = np.concatenate([group[: request.per_class] for group in groups])
    scans, outputs = pixels[table.index[sample]], _at(evidence.outputs, sample)

    by_keras = list(NAMES)[1:] if has_weights and request.score_cam else []
    methods = list(dict.fromkeys([evidence.metadata.heatmap, *by_keras]))
    maps = explainer.cams(scans, outputs, methods, "features")
    attention = explainer.attention(scans, outputs)
    grid = max(heat.shape[1:] for heat in maps.values())
    scores = faithfulness(
        lambda batch: predictor.graph(batch)["probabilities"],
        scans,
        evidence.predicted[sample],
        {NAMES[method]: _resized(heat, grid) for method, heat in maps.items()},
        patients=evidence.patients[sample],
    )

    galleries = []
    for name, group in zip(evidence.groups, groups, strict=True):
        i = int(np.flatnonzero(sample == group[0])[0])
        scan, one = _reread(table, group[0]), slice(i, i + 1)
        pictures = [Picture(scan, _caption(evidence, table, group[0]))]
        pictures += [Picture(overlay(scan, maps[m][i]), NAMES[m]) for m in methods]
        for layer in attention.keys() & {"cbam1"} if by_keras else ():
            [heat] = explainer.cams(scans[one], _at(outputs, one), ["grad-cam"], layer)["grad-cam"]
            pictures.append(Picture(overlay(scan, heat), f"Grad-CAM at {layer}"))
        pictures += [picture for _, picture in attention_pictures(scan, attention, i)]
        if explainer.booster_path:
            pictures.append(explainer.shap_of_scan(outputs, i))
        line = "A scan drawn at random. Yellow marks what raised the predicted class most."
        galleries.append(
            Gallery(f"Explanations: {name}", line + explainer.whose, pictures, keyed=True)
        )

    if not has_weights:
        reason = "they need Keras weights, and an ONNX file has none. Evaluate the run folder."
        evidence = _omitting(evidence, f"Grad-CAM++ and Score-CAM: {reason}")
    elif not request.score_cam:
        evidence = _omitting(evidence, "The other CAMs, which are slow. Ask with `score_cam=True`.")
    return replace(
        evidence,
        faithfulness=scores,
        attention=(sample, attention["cbam2"]) if "cbam2" in attention else None,
        galleries=[*evidence.galleries, *galleries],
    )


def _resized(maps: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    return np.stack([cv2.resize(heat, grid[::-1]) for heat in maps])


def _with_trees(evidence: Evidence, explainer: Explainer, request: Request) -> Evidence:
    embeddings, heads = evidence.outputs["embedding"], "The trees against the softmax head"
    if not explainer.files.keras:
        evidence = _omitting(evidence, f"{heads}: it needs Keras weights.")
    elif not request.per_class:
        evidence = _omitting(evidence, f"{heads}: `faithfulness=0` leaves Keras weights unopened.")
    else:
        evidence = replace(evidence, softmax_logits=explainer.softmax_logits(embeddings))
    if not explainer.booster_path:
        return _omitting(evidence, f"SHAP: it needs a run folder with its {BOOSTER}.")
    line = (
        "SHAP shares out the trees' margin among the embedding's dimensions. A dot is a scan; to "
        "the right, that dimension argued for the class."
    )
    gallery = Gallery("SHAP", line, explainer.shap_summaries(embeddings))
    return replace(evidence, galleries=[*evidence.galleries, gallery])


def _wrong(evidence: Evidence) -> np.ndarray:
    """The rows of the errors: the trusted ones first, and then the most confident."""
    outputs = evidence.outputs
    order = np.lexsort((-outputs["confidence"], outputs["decision"] != Decision.TRUST))
    return order[~evidence.correct[order]]


def _mistakes(evidence: Evidence, table: pd.DataFrame, request: Request) -> Iterator[Row]:
    """Each trusted error, then each foreign image that was trusted."""
    wrong = [i for i in _wrong(evidence) if evidence.outputs["decision"][i] == Decision.TRUST]
    rows = [_row(evidence, table, i) | {"truth": table["label"].iloc[i]} for i in wrong]
    rows += [row | {"truth": None} for row in request.ood_rows if row["decision"] == "trust"]
    for row in rows:
        short = "/".join(Path(row["path"]).parts[-2:])
        yield {"file": short} | {key: row[key] for key in ("frame", "truth", "label", "confidence")}


def _errors(evidence: Evidence, table: pd.DataFrame, explainer: Explainer) -> Iterator[Gallery]:
    pictures, wrong = [], _wrong(evidence)
    for i in wrong[:ERRORS_SHOWN]:
        scan = _reread(table, i)
        maps = evidence.outputs.get("heatmap")
        heat = None if maps is None else overlay(scan, maps[i])
        pictures.append(Picture(scan, _caption(evidence, table, i), beside=heat))
    if pictures:
        shown = (
            f"The first {ERRORS_SHOWN} of {len(wrong):,}" if len(wrong) > len(pictures) else "All"
        )
        line = (
            f"{shown} wrong labels, the trusted ones first, each beside its heatmap for the class "
            "that it was called. scans.csv lists every scan. Check the true label too."
        )
        yield Gallery("The errors", line + explainer.whose, pictures, keyed=True)


def _row(evidence: Evidence, table: pd.DataFrame, i: int) -> Row:
    scan = table.iloc[i]
    return verdict_row(
        scan["path"], int(scan["frame"]), _at(evidence.outputs, i), evidence.metadata
    )


def _caption(evidence: Evidence, table: pd.DataFrame, i: int) -> str:
    scan, row = table.iloc[i], _row(evidence, table, i)
    name = Path(scan["path"]).name + (f", frame {scan['frame']}" if scan["frame"] else "")
    called = f"{evidence.metadata.classes[evidence.predicted[i]]} at {row['confidence']:.1%}"
    return f"{name}: {scan['label']}, called {called} ({row['decision']})"


def _reread(table: pd.DataFrame, i: int) -> np.ndarray:
    with open_source(table["path"].iloc[i]) as source:
        return source.read(int(table["frame"].iloc[i])).pixels


def _at(outputs: Mapping[str, np.ndarray], which: int | slice | np.ndarray) -> Outputs:
    return {name: values[which] for name, values in outputs.items()}


def _omitting(evidence: Evidence, reason: str) -> Evidence:
    return replace(evidence, omitted=(*evidence.omitted, reason))
