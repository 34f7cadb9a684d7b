import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from octkeras.commands.audit import audit
from octkeras.data.phantoms import write_phantoms


@pytest.fixture
def data(tmp_path):
    """Patients 1 to 6 in train, 7 and 8 in test; odd ones have CNV."""
    write_phantoms(tmp_path / "train", patients=8, scans_per_patient=2, classes=("CNV", "DME"))
    for path in tmp_path.glob("train/*/*-[78]-*"):
        folder = tmp_path / "test" / path.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.move(path, folder)
    return tmp_path


def faults(data):
    listed = json.loads(audit(data).to_json())["faults"]
    return [
        (fault["kind"], sorted(Path(s["path"]).name for s in fault["scans"])) for fault in listed
    ]


def test_clean_data_is_counted_by_class_split_and_patient(data):
    assert audit(data).summary().splitlines()[1:] == [
        "scans (patients)    CNV    DME     all",
        "train             6 (3)  6 (3)  12 (6)",
        "test              2 (1)  2 (1)   4 (2)",
        "all               8 (4)  8 (4)  16 (8)",
        "",
        "Scans a patient: 2 to 2, median 2.",
        "",
        "No faults.",
    ]


def test_patient_in_two_splits(data):
    shutil.move(data / "train/CNV/CNV-1-2.png", data / "test/CNV")
    assert faults(data) == [("patient_in_two_splits", ["CNV-1-1.png", "CNV-1-2.png"])]
    assert "Patient 1 is in train and test." in audit(data).summary()


def test_resized_and_resaved_scan_in_two_splits(data):
    with Image.open(data / "train/CNV/CNV-1-1.png") as image:
        image.resize((224, 224)).save(data / "test/CNV/CNV-99-1.jpg")
    assert faults(data) == [("scan_in_two_splits", ["CNV-1-1.png", "CNV-99-1.jpg"])]


def test_scan_under_two_labels(data):
    shutil.copy(data / "train/CNV/CNV-1-1.png", data / "train/DME/DME-1-1.png")
    assert faults(data) == [("scan_under_two_labels", ["CNV-1-1.png", "DME-1-1.png"])]


def test_copy_within_a_split_and_label_is_listed_but_no_fault(data):
    shutil.copy(data / "train/CNV/CNV-1-1.png", data / "train/CNV/CNV-1-3.png")
    result = audit(data)
    assert not result.faults
    assert [(group.identical, len(group.scans)) for group in result.copies] == [(True, 2)]


def test_unreadable_file_and_labelled_volume(data, volume, write_dicom):
    (data / "train/CNV/broken.jpg").write_bytes(b"\xff\xd8\xff")
    write_dicom(data / "train/DME/eye.dcm", volume)
    assert faults(data) == [("unreadable", ["broken.jpg"]), ("volume", ["eye.dcm"])]


def test_data_with_nothing_readable_is_still_reported(tmp_path):
    (tmp_path / "CNV").mkdir()
    (tmp_path / "CNV/empty.png").touch()
    assert "Unreadable files: 1" in audit(tmp_path).summary()
