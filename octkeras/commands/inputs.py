"""Keep a mistyped SCANS from replacing earlier results."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from octkeras.contract import OctkerasError
from octkeras.data.scans import Source, Upload
from octkeras.deploy.predictor import Sources


def protect_earlier(results: str | os.PathLike[str], cause: str) -> None:
    """Raise if there are earlier `results`, which a call that failed for `cause` would replace."""
    if (path := Path(results)).is_file() and path.stat().st_size:
        raise OctkerasError(f"{cause} {results} is kept as it was.")


def existing(scans: Sources, results: str | os.PathLike[str]) -> Iterator[Source]:
    """The named sources. One that is missing gets an error row, unless `results` would be lost."""
    for source in [scans] if isinstance(scans, str | os.PathLike | np.ndarray | Upload) else scans:
        if isinstance(source, str | os.PathLike) and not os.path.exists(source):  # noqa: PTH110
            protect_earlier(results, f"There is no file or folder {os.fspath(source)!r}.")
        yield source
