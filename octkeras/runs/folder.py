"""A run folder: what it holds, and how to read it."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octkeras import __version__
from octkeras.contract import FORMAT_VERSION, OctkerasError, check_format
from octkeras.data.writing import read_rows, write_rows
from octkeras.runs.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

SETTINGS = "settings.json"
KERAS = "model.keras"
ONNX = "model.onnx"
BOOSTER = "booster.ubj"
HISTORY = "history.csv"
SPLIT = "split.csv"
HASHES = "hashes.txt"
PATIENTS = "patients.csv"
SPLIT_COLUMNS = {"path": str, "frame": int, "label": str, "patient": str, "split": str, "hash": str}
FITTING = ("train", "validation", "calibration", "risk")
"""The splits that fit something, from the one that shapes a model most."""
_FITTED_SCAN = re.compile(
    r"(?P<hash>[0-9a-f]{32})(?: (?P<split>[a-z]+)(?: (?P<sketch>[0-9a-f]{256}))?)?"
)
HISTORY_COLUMNS = {"epoch": int, "stage": str} | dict.fromkeys(
    ("loss", "accuracy", "val_loss", "val_accuracy", "learning_rate", "seconds"), float
)
REPORT = ("report.html", "metrics.json", "scans.csv")
FILES = (SETTINGS, KERAS, ONNX, BOOSTER, HISTORY, SPLIT, HASHES, PATIENTS, *REPORT)


@dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        data: The data set that it was made from.
        listing: The `listing_digest` of that data set then.
    """

    folder: Path
    settings: Settings
    data: str | None
    listing: str | None

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Run:
        path = Path(folder, SETTINGS)
        try:
            record = json.loads(path.read_bytes())
            check_format(record["format_version"], folder)
            stated = {**record["settings"]}
            if stated.get("split_by") == "image":
                stated["max_risk"] = None  # the first release took one, which cannot hold
            return cls(Path(folder), Settings(**stated), record["data"], record["listing"])
        except FileNotFoundError:
            raise OctkerasError(f"{folder} is not a run: it has no {SETTINGS}.") from None
        except OSError as error:
            raise OctkerasError(f"Cannot read {path}: {error.strerror}.") from error
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise OctkerasError(f"{path} cannot be read: {error!r}.") from error

    def file(self, name: str) -> Path | None:
        return path if (path := self.folder / name).is_file() else None

    def split(self) -> pd.DataFrame | None:
        return _table(path, SPLIT_COLUMNS) if (path := self.file(SPLIT)) else None

    def history(self) -> pd.DataFrame | None:
        return _table(path, HISTORY_COLUMNS) if (path := self.file(HISTORY)) else None

    def fitted_scans(self) -> pd.DataFrame:
        """The scans that fitted this run, or one that it came from: `hash`, `split` and `sketch`.

        The first release recorded hashes alone, which leaves the other two empty.
        """
        import pandas as pd

        path = self.file(HASHES)
        lines = path.read_text(errors="replace").splitlines() if path else []
        rows = [_FITTED_SCAN.fullmatch(line) for line in lines]
        if not rows or not all(rows):
            raise OctkerasError(
                f"{self.folder / HASHES} is lost or damaged, so the run's own scans cannot be left "
                "out. Restore it, or name the model file in place of the folder."
            )
        return pd.DataFrame([row.groupdict("") for row in rows if row])

    def fitted_patients(self) -> dict[str, set[str]]:
        """Those scans' patients, by the path of their data set."""
        patients: dict[str, set[str]] = {}
        for row in read_rows(path, ("data", "patient")) if (path := self.file(PATIENTS)) else ():
            patients.setdefault(row["data"], set()).add(row["patient"])
        return patients


def write_records(
    folder: Path,
    settings: Settings,
    data: str | os.PathLike[str],
    listed: pd.DataFrame,
    split: pd.DataFrame,
    inherited: Sequence[tuple[Run, pd.DataFrame]] = (),
) -> None:
    """Write what a run was made from into a folder that `staged` will publish.

    Args:
        inherited: The runs that it came from, each with its fitted scans.
    """
    import pandas as pd

    write_rows(folder / SPLIT, split.to_dict("records"), [*SPLIT_COLUMNS, "source"])
    fitted, root = split[split["split"] != "test"], str(Path(data).resolve())
    patients: dict[str, set[str]] = {}
    for parent, _ in inherited:
        for key, ids in parent.fitted_patients().items():
            patients.setdefault(key, set()).update(ids)
    if settings.split_by == "patient":
        patients[root] = {*patients.get(root, ()), *fitted["patient"]}
    rows = [{"data": key, "patient": name} for key, ids in patients.items() for name in sorted(ids)]
    write_rows(folder / PATIENTS, rows, ("data", "patient"))
    write_fitted_scans(folder, pd.concat([fitted, *(scans for _, scans in inherited)]))
    write_settings(folder, settings, root, listing_digest(listed))


def write_fitted_scans(folder: Path, scans: pd.DataFrame) -> None:
    """A line for each scan, under the split in which it shaped a model most."""
    scans = scans.sort_values("split", key=lambda names: names.map(FITTING.index), kind="stable")
    scans = scans.drop_duplicates("hash").sort_values("hash")
    lines = (scans["hash"] + " " + scans["split"] + " " + scans["sketch"]).str.strip()
    (folder / HASHES).write_text("\n".join(lines) + "\n")


def write_settings(folder: Path, settings: Settings, data: str | None, listing: str | None) -> None:
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "octkeras": __version__,
        "data": data,
        "listing": listing,
        "settings": asdict(settings),
    }
    (folder / SETTINGS).write_text(json.dumps(record, indent=2) + "\n")


def listing_digest(listed: pd.DataFrame) -> str:
    """Changes when a listed data set gains, loses or relabels a file."""
    return hashlib.sha256(listed.to_csv().encode(errors="replace")).hexdigest()


def is_run(folder: Path) -> bool:
    settings = folder / SETTINGS  # empty while the files of a run are being replaced
    has_model = any((folder / name).is_file() for name in (KERAS, ONNX))
    return has_model and settings.is_file() and settings.stat().st_size > 0


def _table(path: Path, columns: Mapping[str, type]) -> pd.DataFrame:
    import pandas as pd

    rows = read_rows(path, columns)
    try:
        return pd.DataFrame(rows, columns=list(columns)).astype(columns)
    except ValueError as error:
        raise OctkerasError(f"Cannot read {path}: it was edited ({error}).") from error
