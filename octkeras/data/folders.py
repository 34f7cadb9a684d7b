"""Walking folders as operating systems and archives leave them."""

import os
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


def walk(folder: str, _above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield every file under `folder` that may be a scan, in sorted order, following links.

    A folder that cannot be listed is itself yielded, so that reading it reports the cause.
    """
    real = os.path.realpath(folder)
    if real in _above:  # a link back to a parent
        return
    try:
        folders, files = contents(folder)
    except OSError:
        yield folder
        return
    below = set(folders)
    for name in sorted(folders + files):
        path = os.path.join(folder, name)  # noqa: PTH118  pathlib interns every name for good
        if name in below:
            yield from walk(path, _above | {real})
        else:
            yield path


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
    return sorted(folders), sorted(files)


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
