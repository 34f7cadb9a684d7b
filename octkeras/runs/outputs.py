"""Put a command's files in place. It replaces only what it wrote itself, and nobody has changed.

A hidden record beside the files holds the SHA-256 of each as it was written.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from octkeras.contract import OctkerasError
from octkeras.data.writing import PARTIAL, atomic_path, writing

LOCK = ".octkeras-lock"
_WORKSPACE = ".octkeras-partial-"


@dataclass(frozen=True)
class Output:
    """The files that one command keeps in a folder, by their paths from it.

    Attributes:
        key: Names the record. It is the command, or the name of a lone file.
        unrecorded: Patterns of the files to count as its own where there is no record.
    """

    folder: Path
    key: str
    unrecorded: Collection[str] = ()

    @property
    def record(self) -> Path:
        return self.folder / f".{self.key}.octkeras"

    def recorded(self) -> list[tuple[str, str]]:
        """The name and digest of each file that was written."""
        if not self.record.exists():
            found = (path for pattern in self.unrecorded for path in self.folder.glob(pattern))
            return [(path.relative_to(self.folder).as_posix(), _digest(path)) for path in found]
        try:
            pairs = [(str(name), digest) for name, digest in json.loads(self.record.read_bytes())]
        except ValueError, TypeError:  # a damaged record vouches for nothing
            return []
        return [pair for pair in pairs if not (Path(pair[0]).anchor or ".." in Path(pair[0]).parts)]

    def unchanged(self) -> dict[str, str]:
        """Those of the recorded files that are still as they were written."""
        return {
            name: was for name, was in self.recorded() if was and _digest(self.folder / name) == was
        }

    def check(self, names: Iterable[str]) -> dict[str, str]:
        """Refuse names that other files have taken. Returns `unchanged`."""
        own = self.unchanged()
        for name in names:
            path = self.folder / name
            try:
                is_empty = path.stat().st_size == 0 and path.is_file()  # as `mktemp` leaves one
            except FileNotFoundError:
                continue
            if name not in own and not is_empty:
                edited = name in dict(self.recorded())
                cause = "was changed after" if edited else "exists, and there is no record that"
                raise OctkerasError(
                    f"{path} {cause} this command wrote it, so it is kept. Choose another `out`, "
                    "or move the file away."
                )
        return own

    def publish(self, source: Path, *, marker: str = "", leave: Collection[str] = ()) -> None:
        """Move the files in `source` here, and delete earlier ones that they do not replace.

        Args:
            marker: A file that is empty while old and new files stand side by side.
            leave: Files that stay in `source`.
        """
        new = {
            name: _digest(source / name) for name in _finished_files(source) if name not in leave
        }
        old = self.check(new)
        self._write_record([*old.items(), *new.items()])  # so that a kill from here on loses none
        if marker in old:
            with atomic_path(self.folder / marker) as partial:
                partial.touch()
        for name in old.keys() - new.keys():
            (self.folder / name).unlink()
            with suppress(OSError):
                os.removedirs((self.folder / name).parent)  # stops at the first that holds a file
        for name in sorted(new, key=lambda name: name == marker):
            with atomic_path(self.folder / name) as partial:
                shutil.move(source / name, partial)
        self._write_record(new.items())

    def _write_record(self, pairs: Iterable[tuple[str, str]]) -> None:
        with atomic_path(self.record) as partial:
            partial.write_text(json.dumps(list(pairs)))


@contextmanager
def output_folder(
    out: str | os.PathLike[str], command: str, names: Iterable[str]
) -> Iterator[Path]:
    """Yield an empty folder, whose files go to `out` if the block succeeds.

    Args:
        names: Files that the block will write, to be refused before its work if they are taken.
    """
    output = Output(Path(out), command)
    with writing(out):
        is_new = not output.folder.exists()
        if not (is_new or output.folder.is_dir()):
            raise OctkerasError(f"{out} is a file. Give a folder.")
        output.check(names)
        output.folder.mkdir(parents=True, exist_ok=True)
        # A workspace that holds files, and is not locked, is what a killed command left.
        for abandoned in filter(_contents, output.folder.glob(f"{_WORKSPACE}*")):
            with suppress(OSError, OctkerasError), locked(abandoned, out):
                clear(abandoned)
        workspace = output.folder / (
            _WORKSPACE + hashlib.sha256(os.fsencode(command)).hexdigest()[:8]
        )
        try:
            with locked(workspace, out):
                try:
                    yield workspace
                    output.publish(workspace)
                finally:
                    clear(workspace)
        finally:
            if is_new and not any(output.folder.iterdir()):
                output.folder.rmdir()


@contextmanager
def output_file(out: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path, whose file goes to `out` if the block succeeds."""
    with writing(out):  # the record lies beside the file itself, by whichever link it is named
        path = Path(os.path.realpath(out) if Path(out).is_symlink() else out)
        with output_folder(path.parent, path.name, [path.name]) as folder:
            yield (partial := folder / Path(out).name)
            partial.rename(folder / path.name)


@contextmanager
def locked(workspace: Path, out: str | os.PathLike[str]) -> Iterator[None]:
    """Hold a workspace, which only its owner can read. If it is left empty, it is removed."""
    workspace.parent.mkdir(parents=True, exist_ok=True)
    workspace.mkdir(0o700, exist_ok=True)
    try:
        lock = FileLock(workspace / LOCK / "held").acquire(timeout=0)
    except Timeout:
        raise OctkerasError(f"Another process is writing {out}. Wait for it to end.") from None
    try:
        with lock:
            yield
    finally:  # after the release, since Windows cannot delete or move an open file
        if not _contents(workspace):
            shutil.rmtree(workspace, ignore_errors=True)


def clear(workspace: Path) -> None:
    for path in _contents(workspace):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _contents(workspace: Path) -> list[Path]:
    return [path for path in workspace.glob("*") if path.name != LOCK]


def _finished_files(workspace: Path) -> list[str]:
    paths = (path.relative_to(workspace) for path in workspace.rglob("*") if path.is_file())
    return [p.as_posix() for p in paths if p.parts[0] != LOCK and not p.name.startswith(PARTIAL)]


def _digest(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
