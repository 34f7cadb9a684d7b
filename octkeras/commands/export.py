"""Write a model as one ONNX file, or as a SavedModel."""

import os
from pathlib import Path
from typing import Literal, get_args

import keras

from octkeras.commands.outcome import Outcome, agreement_line, calibration_line
from octkeras.contract import OctkerasError, Precision
from octkeras.deploy.calibration import Deployed
from octkeras.deploy.export import write_saved_model
from octkeras.reliability.verdict import load_verdict, parts
from octkeras.runs.model_files import ModelFiles, resolve
from octkeras.runs.outputs import output_file, output_folder
from octkeras.splits.recorded import recorded_scans


def export(
    model: str | os.PathLike[str] | keras.Model,
    out: str | os.PathLike[str],
    *,
    format: Literal["onnx", "saved-model"] = "onnx",
    precision: Precision | None = None,
    coverage: float | None = None,
    data: str | os.PathLike[str] | None = None,
) -> Outcome:
    """Export the whole verdict. The result is compared with Keras before it is kept.

    Args:
        model: A MODEL, or what `adapt` returned.
        format: "saved-model" writes a folder for TF Serving, in fp32.
        precision: "fp32", "fp16" or "int8" for the trunk; by default the model's own. For another
            one, the reliability layers are fitted again on the run's recorded splits, through
            the new trunk.
        coverage: Another than the run's, fitted on those same splits.
        data: Where the run's scans are now, if they have moved.
    """
    if format not in ("onnx", "saved-model"):
        raise OctkerasError(f"format must be onnx or saved-model, not {format!r}.")
    if format == "onnx" and Path(out).suffix.lower() != ".onnx":
        raise OctkerasError(
            f"Cannot export to {out}: the name must end in .onnx. For TF Serving, pass "
            "`format='saved-model'`."
        )
    if precision not in (None, *get_args(Precision)):
        raise OctkerasError(f"precision must be fp32, fp16 or int8, not {precision!r}.")
    if format == "saved-model" and (precision not in (None, "fp32") or coverage):
        raise OctkerasError(
            "A SavedModel is the Keras model as it is. Use `calibrate` to change it."
        )
    if isinstance(model, keras.Model):
        files, verdict = ModelFiles(model.name), model
    else:
        verdict = load_verdict((files := resolve(model)).require_keras("Export"))
    if format == "saved-model":
        with output_folder(out, "export", ["saved_model.pb"]) as folder:
            write_saved_model(verdict, folder)
        return Outcome(path=Path(out), metadata=parts(verdict)[1].metadata, lines=[f"Wrote {out}."])

    deployed, lines = Deployed.of(verdict, files.onnx), []
    own = deployed.tail.metadata
    precision = precision or own.precision
    if deployed.graph is None or precision != own.precision or coverage is not None:
        run, roles = recorded_scans(files, own, data)
        rules = run.settings.replace(coverage=coverage or own.fitted.coverage)
        if precision == own.precision:  # the features are the same, and so rejection is
            roles = {role: scans for role, scans in roles.items() if role not in ("train", "spare")}
        deployed = deployed.calibrated(roles, rules, precision, teach=False)
        lines += [calibration_line(deployed.tail.metadata), *agreement_line(deployed.agreement)]
    with output_file(out) as partial:
        deployed.write_onnx(partial)
    lines += [f"Wrote {out} ({precision}, {Path(out).stat().st_size / 1e6:.1f} MB)."]
    return Outcome(path=Path(out), metadata=deployed.tail.metadata, lines=lines)
