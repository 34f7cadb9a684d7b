"""Write a model as one ONNX file."""

import os
from pathlib import Path
from typing import get_args

from octkeras.commands.outcome import Outcome, agreement_line, calibration_line
from octkeras.contract import OctkerasError, Precision
from octkeras.data.examples import Examples
from octkeras.deploy.calibration import fit_in_precision, own_trunk
from octkeras.deploy.export import write_onnx
from octkeras.reliability.verdict import load_verdict, parts
from octkeras.runs.model_files import resolve
from octkeras.runs.outputs import output_file
from octkeras.splits.recorded import recorded_scans


def export(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    precision: Precision | None = None,
    coverage: float | None = None,
    data: str | os.PathLike[str] | None = None,
) -> Outcome:
    """Export the whole verdict. The file is compared with Keras before it is kept.

    Args:
        precision: "fp32", "fp16" or "int8" for the trunk; by default the model's own. For another
            one, the reliability layers are fitted again on the run's recorded splits, through
            the new trunk.
        coverage: Another than the run's, fitted on those same splits.
        data: Where the run's scans are now, if they have moved.
    """
    if Path(out).suffix.lower() != ".onnx":
        raise OctkerasError(f"Cannot export to {out}: the name must end in .onnx.")
    if precision not in (None, *get_args(Precision)):
        raise OctkerasError(f"precision must be fp32, fp16 or int8, not {precision!r}.")
    files = resolve(model)
    trunk, tail = parts(load_verdict(files.require_keras("Export")))
    converted, lines = own_trunk(files, trunk, tail), []
    roles: dict[str, Examples] = {}
    precision = precision or tail.metadata.precision
    if converted is None or precision != tail.metadata.precision or coverage is not None:
        run, roles = recorded_scans(files, tail.metadata, data)
        rules = run.settings if coverage is None else run.settings.replace(coverage=coverage)
        if precision == tail.metadata.precision:
            roles.pop("train", None)  # the features are the same, and so rejection is
        converted, _, agreement = fit_in_precision(
            trunk, tail, precision, roles, rules, fitted_on=converted
        )
        lines += [calibration_line(tail.metadata), *agreement_line(agreement)]
    with output_file(out) as partial:
        write_onnx(trunk, tail, converted, partial, roles.get("validation"))
    lines += [
        f"Wrote {out} ({precision}, {Path(out).stat().st_size / 1e6:.1f} MB).",
    ]
    return Outcome(path=Path(out), metadata=tail.metadata, lines=lines)
