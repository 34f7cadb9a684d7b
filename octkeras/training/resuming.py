"""Make sure that a checkpoint is resumed only by the run that wrote it."""

import dataclasses
import hashlib
import json
import shutil
from pathlib import Path

import pandas as pd

from octkeras.contract import OctkerasError
from octkeras.data.writing import atomic_path
from octkeras.runs.settings import Rules, Settings
from octkeras.runs.staging import CHECKPOINT

PLAN = "plan.json"
# These take effect after the network is fitted, so a run that failed on one can go on with another.
_AFTERWARDS = {field.name for field in dataclasses.fields(Rules)} | {
    *("head", "trees", "tree_depth", "tree_learning_rate", "tree_subsample"),
    *("mc_samples", "reject_on", "unit_length", "precision"),
}


def claim(folder: Path, settings: Settings, split: pd.DataFrame, *, restart: bool) -> None:
    """Record what is being fitted in `folder`, or check it against what was."""
    fitted = split[split["split"].isin(["train", "validation"])]
    scans = hashlib.sha256(fitted[["hash", "label", "split"]].to_csv(index=False).encode())
    plan = {k: v for k, v in dataclasses.asdict(settings).items() if k not in _AFTERWARDS}
    plan["scans"] = scans.hexdigest()
    if (folder / CHECKPOINT).exists():
        before = json.loads((folder / PLAN).read_bytes())
        changes = [
            "the scans or their split"
            if key == "scans"
            else f"{key} ({before.get(key)} to {value})"
            for key, value in plan.items()
            if before.get(key) != value
        ]
        if not changes:
            return
        if not restart:
            raise OctkerasError(
                f"{folder} holds an unfinished run, and these have changed: {', '.join(changes)}. "
                "Restore them to resume it, or pass --overwrite to start again."
            )
        (folder / CHECKPOINT).unlink()
    shutil.rmtree(folder / "tensorboard", ignore_errors=True)
    with atomic_path(folder / PLAN) as partial:
        partial.write_text(json.dumps(plan))
