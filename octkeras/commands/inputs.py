"""Keep a mistyped SCANS from replacing earlier results."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from octkeras.contract import OctkerasError
from octkeras.data.exports import Listed, Sources
from octkeras.data.scans import Upload


def protect_earlier(results: str | os.PathLike[str], cause: str) -> None:
    """Raise if there are earlier `results`, which a call that failed for `cause` would replace."""
    if (path := Path(results)).is_file() and path.stat().st_size:
        raise OctkerasError(f"{cause} {results} is kept as it was.")


def existing(scans: Sources, results: str | os.PathLike[str]) -> Sources:
    """The named sources. One that is missing gets an error row, unless `results` would be lost."""

    def checked(source: Any) -> Any:
        if isinstance(source, str | os.PathLike) and not os.path.exists(source):  # noqa: PTH110
            protect_earlier(results, f"There is no file or folder {os.fspath(source)!r}.")
        return source

    if isinstance(scans, str | os.PathLike | np.ndarray | Upload | Listed):
        return checked(scans)
    return list(map(checked, scans)) if isinstance(scans, Sequence) else map(checked, scans)
