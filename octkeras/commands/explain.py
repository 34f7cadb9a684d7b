"""Show what a model looked at."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
from tqdm import tqdm

from octkeras.attribution.overlays import overlay, png_bytes
from octkeras.commands.inputs import existing
from octkeras.commands.outcome import Outcome
from octkeras.contract import OctkerasError
from octkeras.data.exports import files_of
from octkeras.data.scans import ScanError
from octkeras.data.threads import map_ahead, thread_count
from octkeras.data.writing import write_rows
from octkeras.deploy.predictor import BATCH, Predictor, Sources, Verdict, open_files
from octkeras.deploy.rows import Row
from octkeras.evaluation.explanations import NAMES, Explainer, attention_pictures
from octkeras.evaluation.gallery import Gallery, Picture, write_gallery
from octkeras.runs.model_files import ModelFiles, resolve
from octkeras.runs.outputs import Output, output_folder

GALLERY_SCANS = 40
type Named = list[tuple[str, Picture]]


def explain(
    model: str | os.PathLike[str],
    scans: Sources,
    out: str | os.PathLike[str],
    *,
    methods: Sequence[str] = (),
    layers: Sequence[str] = (),
    internals: bool = True,
) -> Outcome:
    """Write each scan's overlays as PNG files at its own size, `scans.csv` and `index.html`.

    A rejected scan has no label, and so no explanation.

    Args:
        methods: Any of "lesion-map", "grad-cam", "grad-cam++" and "score-cam". By default the
            model's own heatmap, which needs no TensorFlow.
        layers: Where to draw the last three, such as `cbam1`. By default the last map, `features`.
        internals: Add the attention maps and SHAP, where the model has them.
    """
    if unknown := [method for method in methods if method not in NAMES]:
        raise OctkerasError(f"method must be one of {', '.join(NAMES)}, not {unknown[0]!r}.")
    files = resolve(model)
    with output_folder(out, "explain", ("scans.csv", "index.html")) as folder:
        sources = _without_own_pictures(existing(scans, Path(out, "scans.csv")), out)
        return _explain(files, sources, folder, Path(out), methods, layers, internals)


def _explain(
    files: ModelFiles,
    sources: Sources,
    folder: Path,
    out: Path,
    methods: Sequence[str],
    layers: Sequence[str],
    internals: bool,
) -> Outcome:
    """Write into `folder` what will be published in `out`."""
    predictor = open_files(files)
    explainer = Explainer(files, predictor)
    methods = methods or ["grad-cam" if layers else predictor.metadata.heatmap]
    layers = layers or ["features"]
    rows, galleries, errors, embeddings = list[Row](), list[Gallery](), [], []

    verdicts = tqdm(predictor.verdicts(sources), unit=" scans", leave=False, disable=None)
    for batch in batched(verdicts, BATCH, strict=False):
        labelled = [verdict for verdict in batch if verdict.row["label"] is not None]
        drawn = _draw(labelled, predictor, explainer, methods, layers, internals)
        unsaved: dict[str, Picture] = {}
        for verdict in batch:
            row, named = verdict.row, next(drawn) if verdict in labelled else []
            stem = f"{len(rows):05}-{_safe(Path(row['path']).stem)}-{row['frame']}"
            own = {f"{stem}-{_safe(name)}.png": picture for name, picture in named}
            unsaved |= own
            rows.append(row | {"pictures": "|".join(own)})
            if verdict.scan is None or verdict.outputs is None:
                errors.append(ScanError(row["path"], row["reason"]))
                continue
            embeddings += [verdict.outputs["embedding"]] * bool(named)
            if len(galleries) < GALLERY_SCANS:
                pictures = [Picture(verdict.scan.pixels, "The scan"), *(it for _, it in named)]
                galleries.append(Gallery(*_heading(verdict, explainer), pictures, bool(named)))
        _save(unsaved, folder)
    if not galleries:
        raise OctkerasError(f"No scan could be read. {errors[0] if errors else 'None was given.'}")

    read = len(rows) - len(errors)
    shown = (
        f"the first {len(galleries)} of {read:,} scans" if read > len(galleries) else "each scan"
    )
    if internals and explainer.booster_path and len(embeddings) > 1:
        pictures = explainer.shap_summaries(np.stack(embeddings))
        galleries.append(Gallery("SHAP over these scans", "A dot is a scan.", pictures))
    if errors:
        causes = [f"{Path(error.path).name}: {error.cause}" for error in errors]
        galleries.insert(0, Gallery("Files that could not be read", "", [], listed=causes))
    names = predictor.columns()
    names.insert(names.index("familiar"), "pictures")
    write_rows(folder / "scans.csv", rows, names)
    write_gallery(folder / "index.html", f"{Path(files.name).name} on {shown}", galleries)
    lines = [
        f"Scans: {len(embeddings):,} explained, {read - len(embeddings):,} rejected."
        + explainer.whose,
        f"Read {out / 'index.html'}, which shows {shown}.",
    ]
    return Outcome(path=out, metadata=predictor.metadata, errors=errors, lines=lines)


def _draw(
    verdicts: list[Verdict],
    predictor: Predictor,
    explainer: Explainer,
    methods: Sequence[str],
    layers: Sequence[str],
    internals: bool,
) -> Iterator[Named]:
    """Each scan's pictures, with the names of their files."""
    scans = [verdict.scan for verdict in verdicts if verdict.scan]
    each = [verdict.outputs for verdict in verdicts if verdict.outputs]
    prepared = np.stack([predictor.prepare(scan.pixels) for scan in scans])
    outputs = {name: np.stack([one[name] for one in each]) for name in each[0]}
    maps = {layer: explainer.cams(prepared, outputs, methods, layer) for layer in layers}
    attention = explainer.attention(prepared, outputs) if internals else {}
    for i, scan in enumerate(scans):
        label = verdicts[i].row["label"]
        named = [
            (
                m if m == "lesion-map" else f"{m}-{layer}",
                Picture(overlay(scan.pixels, heat[i]), _caption(m, layer, label)),
            )
            for layer in layers
            for m, heat in maps[layer].items()
        ]
        named += attention_pictures(scan.pixels, attention, i)
        if internals and explainer.booster_path:
            named.append(("shap", explainer.shap_of_scan(outputs, i)))
        yield named


def _caption(method: str, layer: str, label: str) -> str:
    return f"Evidence for {label}: {NAMES[method]}" + f" at {layer}" * (method != "lesion-map")


def _heading(verdict: Verdict, explainer: Explainer) -> tuple[str, str]:
    row, several = verdict.row, verdict.scan and verdict.scan.frames > 1
    title = Path(row["path"]).name + (f", frame {row['frame']}" if several else "")
    decision = f"{row['decision'].capitalize()}: {row['reason']}."
    if row["label"] is None:
        return title, decision
    return title, f"{row['label']} at {row['confidence']:.1%}. {decision}{explainer.whose}"


def _without_own_pictures(sources: Sources, out: str | os.PathLike[str]) -> Sources:
    """Leave out what an earlier call drew, which is among the scans if `out` is."""
    own = {Path(out, name).resolve() for name, _ in Output(Path(out), "explain").recorded()}
    if not own:
        return sources
    return [
        it
        for it in files_of(sources)
        if not (isinstance(it.source, str | os.PathLike) and Path(it.source).resolve() in own)
    ]


def _save(pictures: dict[str, Picture], folder: Path) -> None:
    encoded = map_ahead(
        lambda it: png_bytes(it.image, fast=True), pictures.values(), thread_count()
    )
    for name, content in zip(pictures, encoded, strict=True):
        (folder / name).write_bytes(content)


def _safe(text: str) -> str:
    return re.sub(r"[^\w+-]", "_", text)[:48]
