"""A Heidelberg export summed up by eye, beside `predict` on the same frames as plain files."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.inputs import Scans
from benchmarks.interfaces import CLI, PYTHON, call
from benchmarks.table import Row

FRAMES = 49
IMAGE = (
    "<Image><ImageNumber>{}</ImageNumber><Laterality>R</Laterality><ImageType><Type>OCT</Type>"
    "</ImageType><ImageData><ExamURL>{}</ExamURL></ImageData></Image>"
)


def rows(bench: Bench) -> Iterator[Row]:
    for scans in (bench.inputs.jpegs(FRAMES), bench.jpegs()):
        export, out = as_export(scans, bench.out(f"export-{len(scans)}")), bench.out("eyes.csv")
        for way in (PYTHON, CLI):
            ours, plain = bench.race(
                call(way, "predict", bench.model, export, out=out, by="eye"),
                call(way, "predict", bench.model, scans.source, out=out),
            )
            given = f"an export of {len(scans):,} scans"
            yield Row("predict by eye", given, ours, replace(plain, name="plain files"), cost=1.1)


def as_export(scans: Scans, root: Path) -> Path:
    for eye, paths in enumerate(batched(scans.files, FRAMES, strict=False)):
        (folder := root / str(eye)).mkdir(parents=True, exist_ok=True)
        images = (IMAGE.format(n, Path(shutil.copy(it, folder)).name) for n, it in enumerate(paths))
        study = f"<Study><ID>1</ID><Series>{''.join(images)}</Series></Study>"
        (folder / "index.xml").write_text(f"<HEDX><Patient><ID>{eye}</ID>{study}</Patient></HEDX>")
    return root
