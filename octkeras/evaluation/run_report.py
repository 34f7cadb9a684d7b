"""Run a model on labelled scans, and write the rows and the report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from octkeras.attribution.faithfulness import faithfulness
from octkeras.attribution.overlays import overlay
from octkeras.contract import OctkerasError
from octkeras.data.scans import ScanError, open_source
from octkeras.data.writing import write_rows
from octkeras.deploy.predictor import BATCH, Predictor
from octkeras.deploy.rows import error_row, verdict_row
from octkeras.deploy.sessions import Outputs
from octkeras.evaluation.evidence import Evidence
from octkeras.evaluation.explanations import NAMES, Explainer, attention_pictures
from octkeras.evaluation.gallery import Gallery, Picture
from octkeras.evaluation.measure import Metrics
from octkeras.evaluation.report import write_report
from octkeras.runs.folder import BOOSTER
from octkeras.runs.model_files import ModelFiles

ERRORS_SHOWN = 12


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a report should hold beyond the analyses that every one has.

    Attributes:
        per_class: Scans of each class on which explanations are scored. With none, each scan goes
            through the graph once, and Keras weights are not opened.
        ood: The graph's outputs on images that ought to be rejected.
        errors: Files that could not be read.
    """

    title: str
    per_class: int
    score_cam: bool = False
    ood: Outputs | None = None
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
    outputs = predictor.run(pixels[rows[start : start + BATCH]] for start in starts)
    evidence = Evidence(
        metadata,
        table["label"].to_numpy(str),
        table["patient"].to_numpy(str),
        outputs,
        ood_outputs=request.ood,
        notes=tuple(request.notes),
        title=request.title,
    )
    try:
        evidence = replace(evidence, history=files.run.history() if files.run else None)
    except OctkerasError as error:
        evidence = _omitting(evidence, f"The training curves. {error}")
    explainer = Explainer(files, metadata)
    evidence = replace(evidence, galleries=list(_errors(evidence, table, explainer)))
    evidence = _with_maps(evidence, table, pixels, predictor, explainer, request)
    if metadata.head == "trees":
        evidence = _with_trees(evidence, explainer, request)

    def scan_rows() -> Iterator[dict[str, object]]:
        for i, scan in enumerate(table.itertuples()):
            row = verdict_row(scan.path, scan.frame, _at(outputs, i), metadata)
            yield row | {"truth": scan.label, "patient": scan.patient}
        yield from (error_row(error, metadata.classes) for error in request.errors)

    write_rows(folder / "scans.csv", scan_rows(), [*predictor.columns(), "truth", "patient"])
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
        return _omitting(evidence, "Faithfulness and the maps by class: `faithfulness` was 0.")
    rng, has_weights = np.random.default_rng(0), explainer.files.keras is not None
    groups = [rng.permutation(np.flatnonzero(mask)) for mask in evidence.groups.values()]
    sample = np.concatenate([group[: request.per_class] for group in groups])
    scans, outputs = pixels[table.index[sample]], _at(evidence.outputs, sample)

    methods = list(NAMES)[: 2 + request.score_cam] if has_weights else ["grad-cam"]
    maps = explainer.cams(scans, outputs, methods, "features")
    attention = explainer.attention(scans) if has_weights else {}
    scores = faithfulness(
        lambda batch: predictor.graph(batch)["probabilities"],
        scans,
        evidence.predicted[sample],
        {NAMES[method]: heat for method, heat in maps.items()},
        patients=evidence.patients[sample],
    )

    galleries = []
    for name, group in zip(evidence.groups, groups, strict=True):
        i = int(np.flatnonzero(sample == group[0])[0])
        scan, one = _reread(table, group[0]), slice(i, i + 1)
        pictures = [Picture(scan, _caption(evidence, table, group[0]))]
        pictures += [Picture(overlay(scan, maps[m][i]), NAMES[m]) for m in methods]
        for layer in explainer.layers()[1:]:
            [heat] = explainer.cams(scans[one], _at(outputs, one), ["grad-cam"], layer)["grad-cam"]
            pictures.append(Picture(overlay(scan, heat), f"Grad-CAM at {layer}"))
        pictures += [picture for _, picture in attention_pictures(scan, attention, i)]
        if explainer.booster_path:
            pictures.append(explainer.shap_of_scan(outputs, i))
        line = "A scan drawn at random. Yellow marks what raised the predicted class most."
        galleries.append(Gallery(f"Explanations: {name}", line + explainer.whose, pictures))

    if not has_weights:
        reason = "they need Keras weights, and an ONNX file has none. Evaluate the run folder."
        evidence = _omitting(evidence, f"Grad-CAM++, Score-CAM and the attention maps: {reason}")
    elif not request.score_cam:
        evidence = _omitting(evidence, "Score-CAM, which is slow. Ask with `score_cam=True`.")
    return replace(
        evidence,
        faithfulness=scores,
        attention=(sample, attention["cbam2"]) if "cbam2" in attention else None,
        galleries=[*evidence.galleries, *galleries],
    )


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


def _errors(evidence: Evidence, table: pd.DataFrame, explainer: Explainer) -> Iterator[Gallery]:
    order = np.argsort(-evidence.outputs["confidence"], kind="stable")
    pictures = [
        Picture(
            overlay(_reread(table, i), evidence.outputs["heatmap"][i]), _caption(evidence, table, i)
        )
        for i in order[~evidence.correct[order]][:ERRORS_SHOWN]
    ]
    if pictures:
        line = "Wrong labels, the most confident first, under Grad-CAM. Check the true label too."
        yield Gallery("The most confident errors", line + explainer.whose, pictures)


def _caption(evidence: Evidence, table: pd.DataFrame, i: int) -> str:
    scan = table.iloc[i]
    row = verdict_row(scan["path"], scan["frame"], _at(evidence.outputs, i), evidence.metadata)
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
