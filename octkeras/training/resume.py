"""Make sure that saved work is resumed only by the run that began it."""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from octkeras.contract import OctkerasError
from octkeras.data.writing import atomic_path
from octkeras.runs.settings import Rules, Settings
from octkeras.runs.workspace import CHECKPOINT, PLAN

# These take effect after the network is fitted, so a run that failed on one can go on with another.
_AFTERWARDS = {field.name for field in dataclasses.fields(Rules)} | {
    *("head", "trees", "tree_depth", "tree_learning_rate", "tree_subsample"),
    *(
        "urgency",
        "mc_samples",
        "reject_on",
        "heatmap_on",
        "unit_length",
        "precision",
        "half_weights",
    ),
}


def claim(
    folder: Path,
    settings: Settings,
    scans: pd.DataFrame,
    *,
    begun: Sequence[str] = (CHECKPOINT,),
    restart: bool = False,
    network: str | None = None,
    way_out: str = "pass `overwrite=True` to start again",
) -> None:
    """Record what is being fitted in `folder`, or check it against what was.

    Args:
        scans: The rows on which the work depends.
        begun: The files that hold work to go on from.
        restart: Discard work that was begun on another plan.
        network: Describes a user's own, which the settings do not.
    """
    listing = scans[["hash", "label", "split"]].to_csv(index=False).encode(errors="replace")
    stated = json.loads(json.dumps(dataclasses.asdict(settings)))  # tuples, as they are read back
    plan = {k: v for k, v in stated.items() if k not in _AFTERWARDS} | {"network": network}
    plan["scans"] = hashlib.sha256(listing).hexdigest()
    if work := [folder / name for name in begun if (folder / name).exists()]:
        before = json.loads((folder / PLAN).read_bytes())
        changes = [
            "the scans or their split" if key == "scans" else f"{key} ({before.get(key)} to {new})"
            for key, new in plan.items()
            if before.get(key) != new
        ]
        if not changes:
            return
        if not restart:
            raise OctkerasError(
                f"{folder} holds earlier work, and these have changed: {', '.join(changes)}. "
                f"Restore them to resume it, or {way_out}."
            )
        for path in work:
            path.unlink()
    shutil.rmtree(folder / "tensorboard", ignore_errors=True)
    with atomic_path(folder / PLAN) as partial:
        partial.write_text(json.dumps(plan))
