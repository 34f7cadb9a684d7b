"""Predict an archive of any size on a Dask cluster, into Parquet. It needs the `archive` extra.

Each folder directly under ARCHIVE is taken to hold whole eyes, as a patient's folder does. The
results are OUT/scans/ and OUT/eyes/, which pandas, DuckDB and Spark each read as one table. If a
worker or this script is killed, run it again: no row is lost or doubled.
"""

import argparse
import hashlib
import json
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import pandas as pd
from dask.distributed import Client, as_completed
from tqdm import tqdm

import octkeras
from octkeras import experiments
from octkeras.data.folders import contents
from octkeras.data.threads import thread_count
from octkeras.data.writing import atomic_path

TEXT = {"path", "label", "prediction_set", "decision", "reason", "note", "findings", "first_path"}
TEXT |= {"patient", "eye", "visit", "series"}
WHOLE = {"frame", "slice", "reason_code", "frames", "first_frame", "first_slice"}


def predict_part(predictor: octkeras.Predictor, sources: list[str], out: Path, name: str) -> int:
    """Write one part of each table. The eyes' comes last, and so marks the part as done."""
    scans = []

    def noted() -> Iterator[object]:
        for verdict in predictor.verdicts(sources):
            scans.append(verdict.row)
            yield verdict

    eyes = list(predictor.summed(noted(), "eye"))
    for by, rows in {"scan": scans, "eye": eyes}.items():
        # Every part has the same types, even where a column is empty.
        kinds = {
            column: "string" if column in TEXT else "Int64" if column in WHOLE else "float64"
            for column in predictor.columns(by)
        }
        table = pd.DataFrame(rows, columns=list(kinds)).astype(kinds | {"familiar": "boolean"})
        with atomic_path(out / f"{by}s" / name) as partial:
            table.to_parquet(partial)
    return len(scans)


def parts_of(archive: Path, model: str, out: Path, folders_a_part: int) -> dict[str, list[str]]:
    """The plan is kept, so that a folder which is added later joins a new part."""
    plan = out / "plan.json"
    before = json.loads(plan.read_bytes()) if plan.exists() else {"model": model, "parts": {}}
    if before["model"] != model:
        raise octkeras.OctkerasError(f"{out} holds another model's results. Choose another --out.")
    parts, (folders, files) = before["parts"], contents(archive)
    planned = {source for sources in parts.values() for source in sources}
    new = [
        [it for name in names if (it := str(archive / name)) not in planned]
        for names in (folders, files)
    ]
    for sources in filter(None, [*batched(new[0], folders_a_part, strict=False), new[1]]):
        parts[f"part-{len(parts):07}.parquet"] = list(sources)
    with atomic_path(plan) as partial:
        partial.write_text(json.dumps(before))
    return parts


def main(model: str, archive: Path, out: Path, scheduler: str | None, folders: int) -> None:
    predictor, out = octkeras.load(model), out.absolute()
    if not (out / "plan.json").exists() and out.exists() and any(out.iterdir()):
        raise octkeras.OctkerasError(f"{out} holds other files. Choose another --out.")
    fingerprint = hashlib.sha256(predictor.metadata.to_json().encode()).hexdigest()
    parts = parts_of(archive.absolute(), fingerprint, out, folders)
    waiting = {name: it for name, it in parts.items() if not (out / "eyes" / name).exists()}
    # A predictor keeps every core busy by itself, so a machine needs one worker.
    local = {
        "n_workers": 1,
        "threads_per_worker": min(2, thread_count()),
        "dashboard_address": None,
    }
    with Client(scheduler) if scheduler else Client(**local) as client:
        shared = client.submit(lambda it: it, predictor, pure=False)
        tasks = [client.submit(predict_part, shared, it, out, name) for name, it in waiting.items()]
        done = tqdm(as_completed(tasks), total=len(tasks), disable=None)
        scans = sum(task.result() for task in done)
    print(f"Predicted {scans:,} scans in {len(waiting):,} of {len(parts):,} parts. Read {out}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("archive", type=Path, metavar="ARCHIVE")
    parser.add_argument("--out", type=Path, required=True, help="which every worker can write to")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="default: a cluster on this machine")
    parser.add_argument("--folders", type=int, default=16, help="in each part; default: 16")
    experiments.run_script(main, parser)
