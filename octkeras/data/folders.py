"""Walking folders as operating systems and archives leave them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from octkeras.data.formats.detection import SIGNATURE_BYTES, is_scan_format

_JUNK = {
    *(".ds_store", "dicomdir", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"),
    *("__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"),
}
_DOCUMENT_NAMES = {"readme", "license", "licence", "lockfile", "version"}
_DOCUMENT_SUFFIXES = {
    *("txt", "md", "rtf", "pdf", "doc", "docx", "htm", "html", "csv", "tsv", "xls", "xlsx"),
    *("json", "xml", "yaml", "yml", "ini", "inf", "log", "md5", "sha256", "py", "ipynb"),
}


def walk(folder: str, within: str | None = None) -> Iterator[str]:
    """Yield every file under `folder` that may be a scan: a folder's own first, in natural order.

    Links are followed, but no folder is entered twice. A link to a folder `within` this tree is
    left for that folder itself. A folder that cannot be listed is itself yielded, so that reading
    it reports the cause.
    """
    root, entered = Path(within or folder).resolve(), set()

    def below(path: str) -> Iterator[str]:
        entered.add(os.path.realpath(path))
        try:
            folders, files = contents(path)
        except OSError:
            yield path
            return
        yield from (os.path.join(path, name) for name in files)  # noqa: PTH118  pathlib interns names
        for inner in (os.path.join(path, name) for name in folders):  # noqa: PTH118
            real = Path(inner).resolve()
            nearby = Path(inner).is_symlink() and (
                real.is_relative_to(root) or root.is_relative_to(real)
            )
            if not nearby and str(real) not in entered:
                yield from below(inner)

    return below(folder)


def natural(name: str) -> list[tuple[str, int, str]]:
    """A sorting key under which 2 comes before 10."""
    parts = re.findall(r"(\D*)(\d{0,18})", name)
    return [(text.casefold(), int(digits or -1), text + digits) for text, digits in parts]


def is_clutter(name: str) -> bool:
    """Whether a relative path is a system's file or a document, going by its name."""
    *folders, own = name.casefold().split("/")
    hidden = any(part in _JUNK or part.strip(".") not in ("", part.rstrip(".")) for part in folders)
    return hidden or own in _JUNK or _named_like_a_document(own)


def contents(folder: str | Path) -> tuple[list[str], list[str]]:
    """The sorted names of a folder's subfolders, and of its files that may be scans."""
    folders, files = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.casefold()
            if name in _JUNK:
                continue
            if entry.is_dir():
                if not name.startswith("."):
                    folders.append(entry.name)
            elif not _named_like_a_document(name) or starts_like_a_scan(Path(entry)):
                files.append(entry.name)
    return sorted(folders, key=natural), sorted(files, key=natural)


def starts_like_a_scan(path: Path) -> bool:
    try:
        if not path.is_file():  # opening a pipe would wait for ever
            return False
        with path.open("rb") as stream:
            return is_scan_format(stream.read(SIGNATURE_BYTES))
    except OSError:
        return False


def _named_like_a_document(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    return name.startswith(".") or suffix in (_DOCUMENT_SUFFIXES if dot else _DOCUMENT_NAMES)
