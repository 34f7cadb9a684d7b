"""A run folder: what it holds, and how to read it."""

import hashlib
import json
import os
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
SPLIT_COLUMNS = ("path", "frame", "label", "patient", "split", "hash")
_OWN_FILES = (
    SETTINGS,
    KERAS,
    ONNX,
    BOOSTER,
    HISTORY,
    SPLIT,
    HASHES,
    PATIENTS,
    "report.html",
    "scans.csv",
)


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
            return cls(
                Path(folder), Settings(**record["settings"]), record["data"], record["listing"]
            )
        except FileNotFoundError:
            raise OctkerasError(f"{folder} is not a run: it has no {SETTINGS}.") from None
        except (OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise OctkerasError(f"{path} cannot be read: {error!r}.") from error

    def file(self, name: str) -> Path | None:
        return path if (path := self.folder / name).is_file() else None

    def split(self) -> pd.DataFrame | None:
        import pandas as pd

        if not (path := self.file(SPLIT)):
            return None
        return pd.DataFrame(read_rows(path), columns=SPLIT_COLUMNS).astype({"frame": int})

    def history(self) -> pd.DataFrame | None:
        import pandas as pd

        return pd.read_csv(path) if (path := self.file(HISTORY)) else None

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
        for row in read_rows(path) if (path := self.file(PATIENTS)) else ():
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
    write_rows(folder / SPLIT, split.to_dict("records"), SPLIT_COLUMNS)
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
    return (folder / SETTINGS).is_file() and any((folder / n).is_file() for n in (KERAS, ONNX))


def refuse_other_table(path: Path, last_column: str) -> None:
    """Keep a command's rows from replacing a table that it did not write, such as the labels."""
    if path.is_file():
        with path.open(errors="replace") as file:
            header = file.readline(2**16).rstrip()
        if header and not (",decision,reason" in header and header.endswith(f",{last_column}")):
            raise OctkerasError(f"{path} exists, and holds other rows. Choose another `out`.")


def refuse_run_file(path: str | os.PathLike[str]) -> None:
    """Keep a command's output from replacing part of a run."""
    target = Path(path).resolve()
    if target.name in _OWN_FILES and is_run(target.parent):
        raise OctkerasError(f"{path} belongs to the run {target.parent}. Choose another `out`.")
