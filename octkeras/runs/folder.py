"""A run folder: what it holds, and how to read it."""

import hashlib
import json
import os
from collections.abc import Mapping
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

    def fitted_hashes(self) -> set[str]:
        """The scans that fitted anything in this run, or in a run that it came from."""
        if not (path := self.file(HASHES)):
            raise OctkerasError(
                f"{self.folder} has lost its {HASHES}, so its own scans cannot be left out. "
                "Restore it, or name the model file in place of the folder."
            )
        return set(path.read_text().split())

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
    parent: Run | None = None,
) -> None:
    """Write what a run was made from into a folder that `staged` will publish."""
    write_rows(folder / SPLIT, split.to_dict("records"), list(SPLIT_COLUMNS))
    fitted, root = split[split["split"] != "test"], str(Path(data).resolve())
    patients = parent.fitted_patients() if parent else {}
    if settings.split_by == "patient":
        patients[root] = {*patients.get(root, ()), *fitted["patient"]}
    rows = [{"data": key, "patient": name} for key, ids in patients.items() for name in sorted(ids)]
    write_rows(folder / PATIENTS, rows, ("data", "patient"))
    hashes = {*(parent.fitted_hashes() if parent else ()), *fitted["hash"]}
    (folder / HASHES).write_text("".join(f"{digest}\n" for digest in sorted(hashes)))
    write_settings(folder, settings, root, listing_digest(listed))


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
