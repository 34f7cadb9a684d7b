"""Folders of JPEGs and of DICOM volumes, drawn from a seed or taken from real scans."""

import csv
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from octkeras.data.phantoms import CLASSES, draw_phantom
from octkeras.data.scans import read_scans

if TYPE_CHECKING:
    import pandas as pd

HEIGHT, WIDTHS = 496, (512, 768, 1024, 1536)
DEPTHS = (19, 25, 49, 61, 97)
FEWEST_PATIENTS = 24
"""With `COVERAGE`, these are enough to put every class in every split."""
COVERAGE = 0.8


@dataclass(frozen=True)
class Scans:
    """An input.

    Attributes:
        labelled: What to give a command that needs labels: the folder, or a CSV file.
        files: Each file's path, with the number of its B-scans.
    """

    kind: str
    folder: Path
    labelled: Path
    files: dict[str, int]

    def __len__(self) -> int:
        return sum(self.files.values())

    def __str__(self) -> str:
        files = f"{len(self.files):,} {self.kind}{'s' * (len(self.files) > 1)}"
        return files if len(self) == len(self.files) else f"{len(self):,} scans in {files}"

    @property
    def source(self) -> str:
        """What to give a command that needs no labels."""
        return next(iter(self.files)) if len(self.files) == 1 else str(self.folder)

    def only(self, paths: Sequence[str]) -> Scans:
        return replace(self, files={path: self.files[path] for path in paths})


@dataclass
class Inputs:
    """Writes each input under `scratch` when it is first asked for.

    Attributes:
        classes: The phantoms' labels. One that has no phantom of its own is drawn as CNV.
    """

    scratch: Path
    seed: int
    data: str | None = None
    classes: Sequence[str] = CLASSES
    _made: dict[str, Scans] = field(default_factory=dict)

    def jpegs(self, count: int, widths: Sequence[int] = WIDTHS) -> Scans:
        """Class folders of single B-scans. Real ones are linked as they are, while they last."""
        if self.data is None:
            return self.phantoms(count, widths)
        if (name := f"real-{count}") not in self._made:
            self._made[name] = self._link(self.scratch / name, count)
        return self._made[name]

    def phantoms(self, count: int, widths: Sequence[int] = WIDTHS) -> Scans:
        if (name := f"jpegs-{count}-{len(widths)}") not in self._made:
            self._made[name] = self._write_jpegs(self.scratch / name, count, widths)
        return self._made[name]

    def volumes(self, count: int, patients: int | None = None) -> Scans:
        """Uncompressed multi-frame DICOM files of several depths, one a patient."""
        if (name := f"dicom-{count}-{patients}") not in self._made:
            patients = patients or max(FEWEST_PATIENTS, round(count / np.mean(DEPTHS)))
            self._made[name] = self._write_volumes(self.scratch / name, count, patients)
        return self._made[name]

    def _write_jpegs(self, folder: Path, count: int, widths: Sequence[int]) -> Scans:
        patients = min(count, max(FEWEST_PATIENTS, count // 10))

        def write(patient: int) -> list[str]:
            rng = np.random.default_rng([self.seed, 0, count, patient])
            label, own = self.classes[patient % len(self.classes)], range(patient, count, patients)
            paths = [str(_place(folder, label, patient, number, ".jpeg")) for number in own]
            for path, scan in zip(paths, _eye(label, rng.choice(widths), rng), strict=False):
                cv2.imwrite(path, scan, [cv2.IMWRITE_JPEG_QUALITY, 85])
            return paths

        with ThreadPoolExecutor() as pool:
            paths = [path for own in pool.map(write, range(patients)) for path in own]
        return Scans("JPEG", folder, folder, dict.fromkeys(paths, 1))

    def _write_volumes(self, folder: Path, count: int, patients: int) -> Scans:
        shares = np.cumsum([0, *np.resize(DEPTHS, patients)])
        depths = np.diff(shares * count // shares[-1]).clip(min=1).tolist()
        real = self._real_frames() if self.data else {}
        files, rows = {}, [("path", "frame", "label", "patient")]
        folder.mkdir()
        for patient, (label, depth) in enumerate(zip(cycle(real or self.classes), depths)):
            rng = np.random.default_rng([self.seed, 1, count, patient])
            frames = real[label] if real else _eye(label, WIDTHS[0], rng)
            path = str(folder / f"{patient:05}.dcm")
            _write_dicom(path, np.stack(list(islice(frames, depth))), patient)
            files[path] = depth
            rows += [(path, str(frame), label, str(patient)) for frame in range(depth)]
        with (manifest := folder.with_suffix(".csv")).open("w", newline="") as stream:
            csv.writer(stream).writerows(rows)
        return Scans("DICOM volume", folder, manifest, files)

    @cached_property
    def _real(self) -> pd.DataFrame:
        """The real scans in the seed's order, with the classes taking turns."""
        from octkeras.data.listing import list_dataset

        table = list_dataset(str(self.data)).sample(frac=1, random_state=self.seed)
        if table["frame"].any():
            raise ValueError(f"--data takes one B-scan a file, but {self.data} lists volumes.")
        return table.assign(
            patient=table["patient"].mask(table["patient"] == "", table["path"]).factorize()[0],
            turn=table.groupby("label").cumcount(),
        ).sort_values("turn", kind="stable")

    def _link(self, folder: Path, count: int) -> Scans:
        paths = []
        for number, row in enumerate(self._real.head(count).itertuples()):
            paths.append(_place(folder, row.label, row.patient, number, Path(row.path).suffix))
            paths[-1].symlink_to(row.path)
        return Scans("real image", folder, folder, dict.fromkeys(map(str, paths), 1))

    def _real_frames(self) -> dict[str, Iterator[np.ndarray]]:
        def read(path: str) -> np.ndarray:
            return cv2.resize(next(read_scans(path)).pixels, (WIDTHS[0], HEIGHT))

        return {name: map(read, cycle(rows["path"])) for name, rows in self._real.groupby("label")}


def _place(folder: Path, label: str, patient: int, number: int, suffix: str) -> Path:
    (folder / label).mkdir(parents=True, exist_ok=True)
    return folder / label / f"{label}-{patient + 1}-{number + 1}{suffix}"


def _eye(label: str, width: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless scans of one phantom, each shifted and speckled anew."""
    smooth = cv2.GaussianBlur(draw_phantom(label if label in CLASSES else "CNV", rng), (0, 0), 1.5)
    anatomy = cv2.resize(smooth, (width, HEIGHT)) + np.float32(10)
    while True:
        yield cv2.convertScaleAbs(anatomy * (0.6 + 0.8 * rng.random(anatomy.shape, np.float32)))
        anatomy = np.roll(anatomy, width // 70, axis=1)


def _write_dicom(path: str, frames: np.ndarray, patient: int) -> None:
    import pydicom

    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.OphthalmicTomographyImageStorage
    dataset.PatientID = str(patient)
    dataset.set_pixel_data(frames if len(frames) > 1 else frames[0], "MONOCHROME2", 8)
    dataset.save_as(path, enforce_file_format=True)
