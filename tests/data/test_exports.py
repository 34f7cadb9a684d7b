"""Each frame is a flat grey that tells its place, so that order can be checked."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from octkeras.data.exports import read_all
from octkeras.data.scans import Scan, Upload

IMAGE = (
    "<Image><ImageNumber>{}</ImageNumber><Laterality>L</Laterality><ImageType><Type>{}</Type>"
    "</ImageType><ImageData><ExamURL>file:///C:\\Export\\{}</ExamURL></ImageData></Image>"
)


def save(path, grey):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (8, 8), grey).save(path)


def greys_by_eye(sources, passed_over=None):
    eyes = {}
    for found in read_all(sources, passed_over):
        grey = int(found.scan.pixels[0, 0]) if isinstance(found.scan, Scan) else None
        eyes.setdefault(found.case, []).append(grey)
    return list(eyes.values())


@pytest.fixture
def heyex(tmp_path):
    images = [IMAGE.format(0, "LOCALIZER", "IR.tif")]
    images += [IMAGE.format(n, "OCT", f"{name}.TIF") for n, name in [(10, "A"), (1, "C"), (2, "B")]]
    for name, grey in {"IR": 99, "A": 3, "B": 2, "C": 1}.items():
        save(tmp_path / f"{name}.tif", grey)
    day = "<StudyDate><Date><Year>2026</Year><Month>3</Month><Day>9</Day></Date></StudyDate>"
    series = f"<Series><ID>5</ID>{''.join(images)}</Series>"
    text = f"<HEDX><BODY><Patient><ID>17</ID><Study>{day}{series}</Study></Patient></BODY></HEDX>"
    (tmp_path / "index.xml").write_text(text)
    return tmp_path


def test_a_heidelberg_export_takes_its_order_and_identity_from_its_xml(heyex):
    uploads = [Upload(path.name, path.read_bytes()) for path in heyex.iterdir()]
    for sources in (heyex, sorted(heyex.iterdir()), uploads):
        assert greys_by_eye(sources, passed_over := []) == [[1, 2, 3]]
        assert [Path(path).name for path in passed_over] == ["IR.tif"]
    tags = next(read_all(heyex)).tags
    assert (tags.patient, tags.eye, tags.visit, tags.series) == ("17", "L", "2026-03-09", "5")


def test_a_picture_that_the_xml_names_cannot_go_missing_unnoticed(heyex):
    (heyex / "B.tif").unlink()
    assert greys_by_eye(heyex) == [[1, None, 3]]


def test_each_folder_of_slices_is_an_eye_in_natural_order(tmp_path):
    for number in (1, 2, 10):
        save(tmp_path / "a" / f"slice{number}.png", number)
    save(tmp_path / "a" / "slice1x" / "0.png", 50)
    assert greys_by_eye(tmp_path) == [[1, 2, 10], [50]]


def test_dicom_frames_go_by_series_and_instance(tmp_path, write_dicom):
    for name, (eye, number) in zip("abcd", [("R", 2), ("L", 9), ("R", 1), ("L", 10)], strict=True):
        tags = {"PatientID": "7", "ImageLaterality": eye, "SeriesInstanceUID": f"1.{ord(eye)}"}
        write_dicom(
            tmp_path / name, np.full((1, 8, 8), number, np.uint8), InstanceNumber=number, **tags
        )
    fundus = uid.OphthalmicPhotography8BitImageStorage
    write_dicom(tmp_path / "e", np.zeros((1, 8, 8), np.uint8), SOPClassUID=fundus)
    assert greys_by_eye(tmp_path, passed_over := []) == [[9, 10], [1, 2]]
    assert len(passed_over) == 1


def test_a_csv_says_which_scans_are_one_eye(tmp_path):
    for number in (1, 2, 10):
        save(tmp_path / f"{number}.png", number)
    (tmp_path / "scans.csv").write_text("Path;Patient;Eye\n10.png;7;OD\n2.png;7;left\n1.png;7;R\n")
    assert greys_by_eye(tmp_path / "scans.csv") == [[1, 10], [2]]


def test_folders_that_link_to_each_other_are_read_once(tmp_path):
    for number in range(6):
        save(tmp_path / str(number) / "scan.png", number)
        for other in set(range(6)) - {number}:
            (tmp_path / str(number) / f"to{other}").symlink_to(tmp_path / str(other))
    assert greys_by_eye(tmp_path) == [[number] for number in range(6)]
    assert sorted(greys_by_eye(tmp_path / "0")) == [[number] for number in range(6)]
