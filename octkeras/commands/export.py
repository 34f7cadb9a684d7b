"""Write a model as one ONNX file."""

import os
from pathlib import Path
from typing import get_args

import octkeras.reliability  # noqa: F401 (imports TensorFlow quietly, before Keras does)
from octkeras.commands.outcome import Outcome, next_command
from octkeras.contract import OctkerasError, Precision
from octkeras.deploy.conversion import convert_trunk, trunk_of
from octkeras.deploy.exporting import fit_in_precision, write_onnx
from octkeras.reliability.verdict import load_verdict, parts
from octkeras.runs.folder import refuse_run_file
from octkeras.runs.resolving import resolve
from octkeras.runs.splits import recorded_scans


def export(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    precision: Precision | None = None,
    data: str | os.PathLike[str] | None = None,
) -> Outcome:
    """Export the whole verdict. The file is compared with Keras before it is kept.

    Args:
        precision: "fp32", "fp16" or "int8" for the trunk; by default the model's own. For another
            one, the reliability layers are fitted again on the run's recorded splits, through
            the new trunk.
        data: Where the run's scans are now, if they have moved.
    """
    if Path(out).suffix.lower() != ".onnx":
        raise OctkerasError(f"Cannot export to {out}: the name must end in .onnx.")
    if precision not in (None, *get_args(Precision)):
        raise OctkerasError(f"precision must be fp32, fp16 or int8, not {precision!r}.")
    refuse_run_file(out)
    files = resolve(model)
    trunk, tail = parts(load_verdict(files.require_keras("Export")))
    own, lines = tail.metadata.precision, []
    precision = precision or own
    if precision == own and (files.onnx or own == "fp32"):
        converted = trunk_of(files.onnx, trunk) if own != "fp32" and files.onnx else None
        converted = converted or convert_trunk(trunk)
    else:
        run, roles = recorded_scans(files, tail.metadata, data)
        fitted_on = trunk_of(files.onnx, trunk) if "train" not in roles and files.onnx else None
        converted, agreement = fit_in_precision(
            trunk, tail, precision, roles, run.settings, fitted_on=fitted_on
        )
        lines.append(f"The thresholds were fitted again on the {precision} trunk's features.")
        if agreement is not None:
            lines.append(f"{agreement:.1%} of validation scans have the same label as in fp32.")
    write_onnx(trunk, tail, converted, out)
    lines += [
        f"Wrote {out} ({precision}, {Path(out).stat().st_size / 1e6:.1f} MB).",
        next_command("predict", out, "SCANS", "--out", "verdicts.csv"),
    ]
    return Outcome(path=Path(out), metadata=tail.metadata, lines=lines)
