"""DAVis-Net from scans to a report, the paper's Tables 9 to 14, and an int8 ONNX file."""

from dataclasses import asdict
from pathlib import Path

import octkeras
from octkeras import experiments

# The paper splits by image, and its triage looks at the prediction set and the entropy alone.
AS_PUBLISHED = {"split_by": "image", "coverage": 0.99, "max_spread": None, "ood_quantile": None}


def main(data: str | Path, out: Path, changes: dict[str, str], as_published: bool) -> None:
    settings = octkeras.Settings.of("davisnet", **(AS_PUBLISHED if as_published else {}) | changes)
    if as_published:
        data = published_partition(data, out / "partition.csv", settings.seed)
    run = out / "run"
    while (metrics := experiments.finished(run, data, settings)) is None:
        print(octkeras.train(data, run, **asdict(settings)).summary())
    if not (out / "int8.onnx").exists():
        print(octkeras.export(run, out / "int8.onnx", precision="int8").summary())
    for name, (title, rows, plot) in experiments.paper_tables(metrics).items():
        title += f" ({settings.split_by}-level split)"
        print(experiments.write_table(out / name, rows, title=title, plot=plot))


def published_partition(data: str | Path, path: Path, seed: int) -> Path:
    """The given partition, or else 70:15:15, with 60% of its test scans turned to calibration."""
    from octkeras.data.listing import list_dataset
    from octkeras.data.writing import write_rows
    from octkeras.splits.assignment import assign_patients

    table = list_dataset(data)
    table["patient"] = table.index.astype(str)  # so that images are dealt one by one
    if not (table["split"] == "test").any():
        table["split"] = assign_patients(table, {"train": 70, "validation": 15, "test": 15}, seed)
    test = table[table["split"] == "test"]
    table.loc[test.index, "split"] = assign_patients(test, {"calibration": 60, "test": 40}, seed)
    table["frame"] = table["frame"].astype(object).mask(table["whole_file"], None)
    write_rows(path, table.to_dict("records"), ["path", "frame", "label", "split"])
    return path


if __name__ == "__main__":
    parser = experiments.script_parser(__doc__)
    parser.add_argument(
        "--as-published", action="store_true", help="the paper's own protocol, which leaks patients"
    )
    experiments.run_script(main, parser)
