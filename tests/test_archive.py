import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil

import octkeras
from octkeras.data.phantoms import write_phantoms

RECIPE = Path(__file__).parents[1] / "recipes/archive.py"


def test_no_row_is_lost_or_doubled_after_a_killed_worker_or_a_rerun(tmp_path):
    archive, out = tmp_path / "archive", tmp_path / "out"
    for number in range(24):
        write_phantoms(archive / str(number), patients=1, scans_per_patient=12, seed=number)
    (archive / "broken.png").write_text("no scan")
    command = [sys.executable, RECIPE, "kermany-compact", archive, "--out", out, "--folders", "1"]
    process = subprocess.Popen(command)
    while not any(out.glob("eyes/part-*")) and process.poll() is None:
        time.sleep(0.01)
    workers = [
        it
        for it in psutil.Process(process.pid).children()
        if "--multiprocessing-fork" in it.cmdline()
    ]
    assert workers
    for worker in workers:
        worker.kill()
    assert process.wait(300) == 0

    write_phantoms(archive / "late", patients=1)
    next(out.glob("eyes/part-*")).unlink()
    subprocess.run(command, check=True)
    for by, key in {"scan": "path", "eye": "first_path"}.items():
        expected = octkeras.load("kermany-compact").predict(archive, by=by)
        found = pd.read_parquet(out / f"{by}s")
        assert sorted(zip(found[key], found["decision"], strict=True)) == sorted(
            zip(expected[key], expected["decision"], strict=True)
        )
