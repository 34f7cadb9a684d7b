import io
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid

from octkeras.data.scans import read_scans

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"  # written by other toolkits


def by_pillow(form, **options):
    def encode(frame):
        buffer = io.BytesIO()
        Image.fromarray(frame).save(buffer, form, **options)
        return buffer.getvalue()

    return encode


def test_frames_patient_eye_and_study_come_from_the_tags(tmp_path, volume, write_dicom):
    tags = {"PatientID": "007", "ImageLaterality": "L", "StudyInstanceUID": "1.2.9"}
    scans = list(read_scans(write_dicom(tmp_path / "IM0001", volume, **tags)))
    assert np.array_equal([scan.pixels for scan in scans], volume)
    assert {(s.patient, s.eye, s.study, s.frames) for s in scans} == {("007", "L", "1.2.9", 3)}


def test_eye_is_found_in_the_shared_functional_group(tmp_path, volume, write_dicom):
    anatomy, group = pydicom.Dataset(), pydicom.Dataset()
    anatomy.FrameLaterality, group.FrameAnatomySequence = "R", [anatomy]
    path = write_dicom(tmp_path / "a", volume, SharedFunctionalGroupsSequence=[group])
    assert next(read_scans(path)).eye == "R"


@pytest.mark.parametrize(("bits", "factor"), [(10, 4), (12, 16), (12, 4095 / 255), (16, 257)])
@pytest.mark.parametrize("inverted", [False, True])
def test_depth_and_monochrome1(tmp_path, volume, write_dicom, read, bits, factor, inverted):
    stored = np.rint(volume * float(factor)).astype(np.uint16)
    path = write_dicom(
        tmp_path / "a.dcm",
        2**bits - 1 - stored if inverted else stored,
        BitsStored=bits,
        PhotometricInterpretation="MONOCHROME1" if inverted else "MONOCHROME2",
    )
    assert np.array_equal(read(path), volume)


def test_bits_above_those_stored_are_ignored(tmp_path, volume, write_dicom, read):
    stored = volume.astype(np.uint16) << 4 | 0xA000
    assert np.array_equal(read(write_dicom(tmp_path / "a", stored, BitsStored=12)), volume)


def test_window_of_a_deep_image_is_applied(tmp_path, volume, write_dicom, read):
    stored = 1000 + volume.astype(np.uint16) * 8
    path = write_dicom(tmp_path / "a", stored, WindowCenter=[2024, 5], WindowWidth=[2048, 9])
    assert np.array_equal(read(path), volume)


@pytest.mark.parametrize(
    ("syntax", "bits", "encode", "tolerance"),
    [
        (uid.JPEGBaseline8Bit, 8, by_pillow("JPEG", quality=100), 2),
        (uid.JPEGExtended12Bit, 12, partial(imagecodecs.jpeg8_encode, level=100), 1),
        (uid.JPEGLosslessSV1, 8, partial(imagecodecs.jpeg8_encode, lossless=True), 0),
        (uid.JPEGLosslessSV1, 12, partial(imagecodecs.ljpeg_encode, bitspersample=12), 0),
        (uid.JPEGLSLossless, 12, imagecodecs.jpegls_encode, 0),
        (uid.JPEG2000Lossless, 8, by_pillow("JPEG2000", no_jp2=True), 0),
        (uid.JPEG2000Lossless, 12, partial(imagecodecs.jpeg2k_encode, bitspersample=12), 0),
        (uid.JPEG2000, 8, by_pillow("JPEG2000", irreversible=True), 2),
    ],
)
def test_compressed_frames(tmp_path, volume, write_dicom, read, syntax, bits, encode, tolerance):
    stored = volume if bits == 8 else volume.astype(np.uint16) << 4
    path = write_dicom(tmp_path / "a", stored, syntax=syntax, encode=encode, BitsStored=bits)
    assert np.abs(read(path).astype(int) - volume).max() <= tolerance


@pytest.mark.parametrize(
    "form", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless"]
)
def test_files_from_other_toolkits_equal_their_uncompressed_original(read, form):
    assert np.array_equal(read(SAMPLES / f"MR_small_{form}.dcm"), read(SAMPLES / "MR_small.dcm"))


def test_data_set_without_preamble_or_file_header(tmp_path, volume, write_dicom, read):
    dataset = pydicom.Dataset(pydicom.dcmread(write_dicom(tmp_path / "a", volume)))
    pydicom.dcmwrite(tmp_path / "bare", dataset, implicit_vr=True)
    assert b"DICM" not in (tmp_path / "bare").read_bytes()[:132]
    assert np.array_equal(read(tmp_path / "bare"), volume)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", [{}, {"syntax": uid.JPEG2000, "encode": by_pillow("JPEG2000")}])
def test_truncated_file_is_an_error(tmp_path, volume, write_dicom, refusal, options):
    path = write_dicom(tmp_path / "a", volume, **options)
    path.write_bytes(path.read_bytes()[:-3000])
    assert "export it again" in refusal(path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"NumberOfFrames": 100_000}, "limit of 2,048 frames"),
        ({"Rows": 65_000, "Columns": 65_000}, "over the limit"),
        ({"NumberOfFrames": 2000, "Rows": 4000, "Columns": 4000}, "pixels a file"),
        ({"syntax": uid.DeflatedExplicitVRLittleEndian}, "deflated"),
        (
            {"syntax": uid.JPEGBaseline8Bit, "encode": by_pillow("JPEG"), "Rows": 8},
            "not of the size",
        ),
        ({"syntax": uid.JPEG2000, "encode": by_pillow("JPEG2000"), "Rows": 8}, "damaged"),
    ],
)
def test_refusals(tmp_path, volume, write_dicom, refusal, options, cause):
    assert cause in refusal(write_dicom(tmp_path / "a", volume, **options))


def test_file_without_an_image_says_what_it_is(refusal):
    assert "(RT Plan Storage) holds no image" in refusal(SAMPLES / "rtplan.dcm")
