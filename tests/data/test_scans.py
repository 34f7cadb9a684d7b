import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from octkeras.data.exports import find_sources
from octkeras.data.prepare import prepare


def test_arrays_in_every_shape_and_type_give_the_same_scan(volume, bscan, read):
    colour = np.dstack([bscan] * 3)
    for array in (bscan, bscan[..., None], colour, bscan / 255, bscan * 1.0, bscan.astype(int)):
        assert np.array_equal(read(array), [bscan])
    assert np.array_equal(read(volume), volume)
    assert np.array_equal(read(volume[..., None]), volume)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(9), "its shape is"),
        (np.zeros((0, 9)), "no pixels"),
        (np.full((9, 9), np.nan), "from nan to nan"),
        (np.full((9, 9), -1.0), "from -1 to -1"),
        (np.full((9, 9), "a"), "of type"),
    ],
)
def test_array_that_is_no_scan_is_refused(refusal, array, cause):
    assert cause in refusal(array)


def test_walk_skips_junk_and_keeps_whatever_may_be_a_scan(tmp_path, bscan):
    kept = ["b.png", "broken.jpg", "scans.zip", "a/scan.txt", "a/z.png", "görüntü 眼 /IM0001"]
    junk = [".DS_Store", "a/._z.png", "Thumbs.db", "DICOMDIR", "__MACOSX/a/z.png", ".git/x"]
    for name in (*kept, *junk, "README", "labels.CSV", "notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("BMI of each patient, and other notes")
    Image.fromarray(bscan).save(tmp_path / "a/scan.txt", "PNG")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert [Path(it.source) for it in find_sources([tmp_path])] == [
        tmp_path / name for name in kept
    ]


def test_what_cannot_be_read_is_passed_on_and_named(tmp_path, refusal):
    (tmp_path / "folder").mkdir()
    (tmp_path / "empty.png").touch()
    (tmp_path / "notes.txt").write_text("not a scan")
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge.tif").open("wb") as sparse:
        sparse.truncate(2**31 + 1)
    causes = {
        "missing": "no such file",
        "folder": "the folder holds no scans",
        "empty.png": "the file is empty",
        "notes.txt": "it is not a JPEG",
        "pipe": "it is a pipe",
        "huge.tif": "its 2,147,483,649 bytes are over the limit",
    }
    sources = find_sources(tmp_path / name for name in causes)
    for source, (name, cause) in zip(sources, causes.items(), strict=True):
        assert refusal(source.source).startswith(f"{tmp_path / name}: {cause}")


@pytest.mark.parametrize("name", ["scan.jpg", "scan.png"])
def test_a_plain_opencv_client_gets_the_same_input(tmp_path, bscan, read, name):
    Image.fromarray(bscan).save(tmp_path / name)
    client = cv2.imread(str(tmp_path / name), cv2.IMREAD_GRAYSCALE)
    client = cv2.resize(client, (80, 56), interpolation=cv2.INTER_AREA)
    assert np.array_equal(prepare(read(tmp_path / name)[0], (56, 80)), client[..., None])


def test_enhancements_build_on_each_other(bscan):
    names = ("none", "clahe", "clahe-gamma", "clahe-gamma-unsharp")
    plain, clahe, gamma, sharp = (prepare(bscan, (64, 64), name)[..., 0] for name in names)
    assert np.array_equal(clahe, cv2.createCLAHE(2.0, (8, 8)).apply(plain))
    assert np.array_equal(gamma, np.rint(255 * (clahe / 255) ** (1 / 1.2)))
    assert np.diff(sharp.astype(int)).std() > np.diff(gamma.astype(int)).std()


@pytest.mark.parametrize(("name", "spared"), [("a.png", "simplejpeg"), ("a.jpg", "PIL")])
def test_reading_an_image_imports_nothing_heavy(tmp_path, bscan, name, spared):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(bscan).save(tmp_path / name, exif=exif)
    code = """
import sys
from octkeras.data import prepare, scans, volumes, writing
list(scans.read_scans(sys.argv[1]))
heavy = {"pandas", "scipy", "sklearn", "pydicom", "nibabel", "imagecodecs", "tensorflow", "keras"}
heavy |= {"hashlib", sys.argv[2]}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
import octkeras.commands.audit
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / name, spared], check=True)
