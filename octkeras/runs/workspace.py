"""Build a run beside its final place, so that a folder holds a whole run or none."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from octkeras.contract import OctkerasError
from octkeras.data.writing import writing
from octkeras.runs.folder import FILES, SETTINGS, Run, is_run
from octkeras.runs.outputs import LOCK, Output, clear, locked

CHECKPOINT = "checkpoint.npz"
PLAN = "plan.json"


def workspace(out: str | os.PathLike[str]) -> Path:
    return Path(f"{os.path.realpath(out)}.partial")


def check_free(out: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Only a run's own files are ever replaced, and only on request."""
    with writing(out):
        output = _output(out)
        if is_run(output.folder):
            if not overwrite:
                raise OctkerasError(
                    f"{out} holds a run. Choose another `out`, or pass `overwrite=True`."
                )
        elif output.folder.exists() and not output.record.exists() and _holds_files(output.folder):
            raise OctkerasError(f"{out} exists and is not a run. Choose a new or empty folder.")
        output.check(FILES)


@contextmanager
def staged(
    out: str | os.PathLike[str], *, overwrite: bool = False, resumes: bool = False
) -> Iterator[Path]:
    """Yield `OUT.partial`, whose files become the run in `out` if the block succeeds.

    After a failure it stays if it holds a checkpoint, for the same command to resume from.
    """
    check_free(out, overwrite=overwrite)
    folder = workspace(out)
    with writing(out):
        if folder.exists() and not (folder / LOCK).exists() and _holds_files(folder):
            raise OctkerasError(
                f"{folder} is needed as a workspace, but holds other files. Move it."
            )
        if (folder / CHECKPOINT).exists() and not resumes:
            raise OctkerasError(f"{folder} holds an unfinished training. Choose another `out`.")
        with locked(folder, out):
            _clear_unless_resumable(folder)
            try:
                yield folder
                check_free(out, overwrite=overwrite)
                _output(out).publish(folder, marker=SETTINGS, leave=(CHECKPOINT, PLAN))
                clear(folder)
            finally:
                _clear_unless_resumable(folder)


def _output(out: str | os.PathLike[str]) -> Output:
    output = Output(Path(out), "run")
    if not is_run(output.folder) or output.record.exists():
        return output
    Run.open(out)  # another program's settings.json and model.onnx are refused here
    # The first release kept no record, so its runs are known by the names of their files.
    return replace(output, unrecorded=(*FILES, "tensorboard/events.out.tfevents.*"))


def _holds_files(path: Path) -> bool:
    return not path.is_dir() or any(path.iterdir())


def _clear_unless_resumable(folder: Path) -> None:
    if not (folder / CHECKPOINT).exists():
        clear(folder)
