"""Find the scans that a run was fitted on, in their recorded splits."""

import os
from pathlib import Path

from octkeras.contract import Metadata, OctkerasError
from octkeras.data.examples import Examples
from octkeras.data.listing import list_dataset
from octkeras.data.loading import load_scans
from octkeras.runs.folder import SPLIT, Run
from octkeras.runs.model_files import ModelFiles
from octkeras.splits.partition import by_role


def recorded_scans(
    model: ModelFiles, metadata: Metadata, data: str | os.PathLike[str] | None
) -> tuple[Run, dict[str, Examples]]:
    """The scans that a run was fitted on, in their recorded roles, recognised by their pixels."""
    split = model.run.split() if model.run else None
    if split is not None and "validation" not in set(split["split"]):
        raise OctkerasError(
            f"{model.name} has no validation split to refit on. Use: octkeras calibrate."
        )
    if model.run is None or split is None:
        raise OctkerasError(
            f"Another precision or coverage refits the thresholds, which needs a run folder "
            f"with its {SPLIT}; {model.name} has none. On new data, use: octkeras calibrate."
        )
    split = split[split["split"] != "test"]
    way_out = "Pass `data` with the data set's present place."
    if data is None and not Path(split["path"].iloc[0]).exists():
        raise OctkerasError(f"The run's scan {split['path'].iloc[0]} is gone. {way_out}")
    listed = split if data is None else list_dataset(data)
    loaded = load_scans(listed, metadata.size, metadata.enhancement)
    rows = split["hash"].map(dict(zip(loaded.table["hash"], loaded.table.index, strict=True)))
    if (lost := split["path"][rows.isna()]).size:
        raise OctkerasError(
            f"{len(lost):,} of the run's {len(split):,} scans are missing or changed, such as "
            f"{lost.iloc[0]}. {way_out}"
        )
    return model.run, by_role(loaded.pixels, split.set_axis(rows.astype(int)), metadata.classes)
