"""Build a run beside its final place, so that a run folder is either whole or absent."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from octkeras.contract import OctkerasError
from octkeras.runs.folder import is_run

CHECKPOINT = "checkpoint.npz"
_LOCK = ".octkeras-lock"


def workspace(out: str | os.PathLike[str]) -> Path:
    target = Path(out).resolve()
    return target.with_name(f"{target.name}.partial")


def check_free(out: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Only a run is ever replaced, and only on request."""
    target = Path(out)
    if target.is_mount() or Path.cwd().is_relative_to(target.resolve()):
        raise OctkerasError(
            f"{out} cannot be replaced whole. Choose a folder in it: {target / 'run'}."
        )
    if is_run(target):
        if not overwrite:
            raise OctkerasError(f"{out} holds a run. Choose another `out`, or `overwrite=True`.")
    elif target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise OctkerasError(f"{out} exists and is not a run. Choose a new or empty folder.")


@contextmanager
def staged(
    out: str | os.PathLike[str], *, overwrite: bool = False, resumes: bool = False
) -> Iterator[Path]:
    """Yield `OUT.partial`, which becomes `out` if the block succeeds.

    After a failure it stays if it holds a checkpoint, for the same command to resume from.
    """
    check_free(out, overwrite=overwrite)
    target, folder = Path(out).resolve(), workspace(out)
    if folder.is_dir() and any(folder.iterdir()) and not (folder / _LOCK).exists():
        raise OctkerasError(f"{folder} is needed as a workspace, but holds other files. Move it.")
    if (folder / CHECKPOINT).exists() and not resumes:
        raise OctkerasError(f"{folder} holds an unfinished training. Choose another `out`.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK / "held", timeout=0):
            try:
                yield folder
                check_free(out, overwrite=overwrite)
                _publish(folder, target)
            except BaseException:
                if not (folder / CHECKPOINT).exists():
                    shutil.rmtree(folder, ignore_errors=True)
                raise
    except Timeout:
        raise OctkerasError(f"Another process is writing {out}. Wait for it to end.") from None
    except OSError as error:
        raise OctkerasError(f"Cannot write {out}: {error.strerror or error}.") from error
    shutil.rmtree(target / _LOCK)
    (target / CHECKPOINT).unlink(missing_ok=True)


def _publish(folder: Path, target: Path) -> None:
    old = target.with_name(f"{target.name}.replaced-{secrets.token_hex(3)}")
    if target.exists():
        target.rename(old)
    folder.rename(target)
    shutil.rmtree(old, ignore_errors=True)
