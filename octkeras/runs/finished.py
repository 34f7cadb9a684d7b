"""Let a script skip a run that it has made before."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from octkeras.contract import OctkerasError
from octkeras.data.listing import list_dataset
from octkeras.runs.folder import Run, is_run, listing_digest
from octkeras.runs.settings import Settings


def finished(
    folder: str | os.PathLike[str], data: str | os.PathLike[str], settings: Settings
) -> dict[str, Any] | None:
    """The test metrics of the run in `folder`, or None if there is no run yet.

    Raises:
        OctkerasError: If that run had other settings or other files, or no test patients.
    """
    if (run := made_before(folder, data, settings)) is None:
        return None
    if not (path := run.file("metrics.json")):
        raise OctkerasError(f"{folder} has no test patients to report on. Raise test_share.")
    return json.loads(path.read_bytes())


def made_before(
    folder: str | os.PathLike[str], data: str | os.PathLike[str], settings: Settings
) -> Run | None:
    """The run in `folder`, if there is one. One of other settings or other files is refused."""
    if not is_run(Path(folder)):
        return None
    run = Run.open(folder)
    changed = [
        key for key, value in asdict(settings).items() if getattr(run.settings, key) != value
    ]
    if run.listing != listing_digest(list_dataset(data)):
        changed.append("the data")
    if changed:
        raise OctkerasError(
            f"{folder} was made with other choices of {', '.join(changed)}. Choose another `out`."
        )
    return run
