"""The hybrid from scans to a report, its scores by class, and an fp16 ONNX file."""

from dataclasses import asdict
from pathlib import Path

import octkeras
from octkeras import experiments


def main(data: str, out: Path, changes: dict[str, str]) -> None:
    settings, run = octkeras.Settings.of("hybrid", **changes), out / "run"
    while (metrics := experiments.finished(run, data, settings)) is None:
        print(octkeras.train(data, run, **asdict(settings)).summary())
    if not (out / "fp16.onnx").exists():
        print(octkeras.export(run, out / "fp16.onnx", precision="fp16").summary())
    title, rows, plot = experiments.paper_tables(metrics)["scores"]
    title += f" ({settings.split_by}-level split)"
    print(experiments.write_table(out / "scores", rows, title=title, plot=plot))


if __name__ == "__main__":
    experiments.run_script(main, experiments.script_parser(__doc__))
