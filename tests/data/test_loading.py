from pathlib import Path

import cv2
import numpy as np
import pytest

from octkeras.contract import OctkerasError
from octkeras.data.copies import pixel_hash
from octkeras.data.decoding import map_scans
from octkeras.data.listing import list_dataset
from octkeras.data.loading import load_scans
from octkeras.data.phantoms import write_phantoms


@pytest.mark.parametrize("on_disk", [False, True])
def test_pixels_stay_aligned_with_rows_around_an_unreadable_file(tmp_path, monkeypatch, on_disk):
    if on_disk:
        monkeypatch.setattr("octkeras.data.loading.MAX_RAM_BYTES", 0)
    listed = list_dataset(write_phantoms(tmp_path, patients=20, scans_per_patient=2))
    Path(listed["path"][17]).write_bytes(b"broken")
    loaded = load_scans(listed, (32, 48))

    assert [error.path for error in loaded.errors] == [listed["path"][17]]
    assert isinstance(loaded.pixels, np.memmap) == on_disk
    assert loaded.table.index.tolist() == loaded.table["copy_group"].tolist() == list(range(39))
    for row, pixels in zip(loaded.table.itertuples(), loaded.pixels, strict=True):
        scan = cv2.imread(row.path, cv2.IMREAD_GRAYSCALE)
        assert row.hash == pixel_hash(scan)
        assert np.array_equal(
            pixels[..., 0], cv2.resize(scan, (48, 32), None, 0, 0, cv2.INTER_AREA)
        )


def test_frames_of_a_volume_are_picked_and_patients_come_from_tags(tmp_path, volume, write_dicom):
    write_dicom(tmp_path / "eye.dcm", volume, PatientID="007")
    (tmp_path / "data.csv").write_text("path,frame,label\neye.dcm,2,A\neye.dcm,0,B\neye.dcm,3,B")
    loaded = load_scans(list_dataset(tmp_path / "data.csv"), volume.shape[1:])
    assert loaded.table["label"].tolist() == ["B", "A"]
    assert loaded.table["patient"].tolist() == ["007", "007"]
    assert np.array_equal(loaded.pixels[..., 0], volume[[0, 2]])
    assert "no frame 3. Its frames are numbered 0 to 2" in loaded.errors[0].cause
    assert list(map_scans(loaded.table[::-1], lambda scan: scan.frame)) == [2, 0]


def test_label_on_a_whole_volume_is_refused(tmp_path, volume, write_dicom):
    (tmp_path / "CNV").mkdir()
    write_dicom(tmp_path / "CNV/eye.dcm", volume)
    with pytest.raises(OctkerasError, match=r"volume of 3 B-scans.*CSV of path, frame, label"):
        load_scans(list_dataset(tmp_path), (8, 8))


def test_hash_tells_shapes_apart():
    assert pixel_hash(np.zeros((2, 8), np.uint8)) != pixel_hash(np.zeros((8, 2), np.uint8))
