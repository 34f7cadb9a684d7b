import io
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import encaps, uid
from pydicom.pixels import apply_color_lut, apply_windowing

from octkeras.data.scans import ScanError, read_scans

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
    assert {(s.tags.patient, s.tags.eye, s.tags.study, s.frames) for s in scans} == {
        ("007", "L", "1.2.9", 3)
    }


def test_eye_is_found_in_the_shared_functional_group(tmp_path, volume, write_dicom):
    anatomy, group = pydicom.Dataset(), pydicom.Dataset()
    anatomy.FrameLaterality, group.FrameAnatomySequence = "R", [anatomy]
    path = write_dicom(tmp_path / "a", volume, SharedFunctionalGroupsSequence=[group])
    assert next(read_scans(path)).tags.eye == "R"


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


LOSSLESS = [
    {},
    {"syntax": uid.JPEGLSLossless, "encode": imagecodecs.jpegls_encode},
    {"syntax": uid.JPEGLosslessSV1, "encode": partial(imagecodecs.ljpeg_encode, bitspersample=16)},
    {"syntax": uid.JPEG2000Lossless, "encode": imagecodecs.jpeg2k_encode},
]


@pytest.mark.parametrize("options", LOSSLESS)
@pytest.mark.parametrize("bits", [8, 12])
def test_bits_above_those_stored_are_ignored(tmp_path, volume, write_dicom, read, options, bits):
    stored = volume.astype(np.uint16) << bits - 8 | 0xA000
    path = write_dicom(tmp_path / "a", stored, BitsStored=bits, **options)
    assert np.array_equal(read(path), volume)


@pytest.mark.parametrize("options", LOSSLESS)
@pytest.mark.parametrize("window", [{}, {"WindowCenter": 0, "WindowWidth": 4096}])
def test_signed_values(tmp_path, volume, write_dicom, read, options, window):
    stored = (volume.astype(np.int16) * 16 - 2048).view(np.uint16) & 0xFFF
    tags = {"BitsStored": 12, "PixelRepresentation": 1, **window}
    assert np.array_equal(read(write_dicom(tmp_path / "a", stored, **tags, **options)), volume)


def test_signed_values_with_no_clear_black_are_refused(tmp_path, volume, write_dicom, refusal):
    path = write_dicom(tmp_path / "a", volume.astype(np.int16) - 20, PixelRepresentation=1)
    assert "no window says which is black" in refusal(path)


@pytest.mark.parametrize(("factor", "signed"), [(4, 0), (16, 0), (64, 0), (16, 1), (128, 1)])
def test_frames_said_to_be_16_bit_share_a_range(
    tmp_path, volume, write_dicom, read, factor, signed
):
    volume[0] //= 8  # a blink
    stored = volume.astype(np.uint16) * factor
    assert np.array_equal(
        read(write_dicom(tmp_path / "a", stored, PixelRepresentation=signed)), volume
    )


@pytest.mark.parametrize("interpretation", ["MONOCHROME1", "MONOCHROME2"])
def test_inverse_presentation_inverts_once(tmp_path, volume, write_dicom, read, interpretation):
    tags = {"PhotometricInterpretation": interpretation, "PresentationLUTShape": "INVERSE"}
    assert np.array_equal(read(write_dicom(tmp_path / "a", 255 - volume, **tags)), volume)


def table(entries, first, bits):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    item.add_new("LUTData", "OW", entries.astype("<u2").tobytes())
    return [item]


@pytest.mark.parametrize(
    "tags",
    [
        {"VOILUTSequence": table(255 - np.arange(1024) // 4, 100, 8)},
        {"VOILUTSequence": table(65535 - np.arange(1024) * 64, 100, 16)},
        {
            "ModalityLUTSequence": table(1023 - np.arange(1024), 100, 16),
            "WindowCenter": 512,
            "WindowWidth": 1024,
        },
        {"RescaleSlope": -1, "RescaleIntercept": 1123, "WindowCenter": 512, "WindowWidth": 1024},
    ],
)
def test_tables_and_rescaling_are_applied(tmp_path, volume, write_dicom, read, tags):
    stored = 100 + (255 - volume.astype(np.uint16)) * 4
    assert np.array_equal(read(write_dicom(tmp_path / "a", stored, BitsStored=12, **tags)), volume)


def test_sigmoid_window_gives_what_pydicom_gives(tmp_path, volume, write_dicom, read):
    stored = volume.astype(np.uint16) * 257
    window = {"WindowCenter": 20000, "WindowWidth": 30000, "VOILUTFunction": "SIGMOID"}
    path = write_dicom(tmp_path / "a", stored, **window)
    assert np.abs(read(path) - apply_windowing(stored, pydicom.dcmread(path)) / 257).max() <= 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name",
    [
        "SC_jpeg_no_color_transform",
        "SC_rgb_dcmtk_+eb+cr",
        "SC_rgb_gdcm_KY",
        "SC_rgb_rle_2frame",
        "SC_rgb_small_odd_big_endian",
        "SC_ybr_full_422_uncompressed",
        "examples_palette",
    ],
)
def test_colour_gives_the_luminance_of_what_pydicom_gives(read, name, monkeypatch):
    monkeypatch.setattr("octkeras.data.pictures.FALSE_COLOUR", 0)
    monkeypatch.setattr("octkeras.data.pictures._is_black_on_white", lambda grey: False)
    dataset = pydicom.dcmread(SAMPLES / f"{name}.dcm")
    colour = dataset.pixel_array
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colour = apply_color_lut(colour, dataset) >> 8
    assert np.abs(read(SAMPLES / f"{name}.dcm") - colour @ [0.299, 0.587, 0.114]).max() <= 2


def test_compressed_ybr_gives_its_luminance(tmp_path, volume, write_dicom, read):
    stored = np.stack([volume, *[np.full_like(volume, 128)] * 2], axis=-1)
    tags = {"PhotometricInterpretation": "YBR_FULL", "SamplesPerPixel": 3, **LOSSLESS[1]}
    assert np.array_equal(read(write_dicom(tmp_path / "a", stored, **tags)), volume)


def test_rle_frames_are_cut_out_once(tmp_path, write_dicom, read, monkeypatch):
    volume = np.arange(64 * 4, dtype=np.uint8).reshape(64, 2, 2)
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", volume))
    dataset.compress(uid.RLELossless)
    frames = list(encaps.generate_frames(dataset.PixelData))
    dataset.PixelData = encaps.encapsulate(frames, has_bot=False)
    dataset.save_as(tmp_path / "a")
    seen = []

    def counting(*args, parse=encaps.parse_fragments, **options):
        count, offsets = parse(*args, **options)
        seen.append(count)
        return count, offsets

    monkeypatch.setattr(encaps, "parse_fragments", counting)
    assert np.array_equal(read(tmp_path / "a"), volume)
    assert len(volume) <= sum(seen) <= 2 * len(volume)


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


@pytest.mark.parametrize(("implicit", "little"), [(True, True), (False, True), (False, False)])
def test_data_set_without_preamble_or_header(tmp_path, volume, write_dicom, read, implicit, little):
    dataset = pydicom.Dataset(pydicom.dcmread(write_dicom(tmp_path / "a", volume)))
    encoding = {"implicit_vr": implicit, "little_endian": little, "force_encoding": True}
    pydicom.dcmwrite(tmp_path / "bare", dataset, **encoding)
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
        ({"syntax": uid.JPEG2000, "encode": by_pillow("JPEG2000"), "Rows": 99}, "not of the size"),
        ({"syntax": uid.MPEG2MPML, "encode": np.ndarray.tobytes}, "(MPEG2 Main Profile"),
        ({"FloatPixelData": bytes(4)}, "floating-point"),
        ({"syntax": uid.JPEG2000, "encode": by_pillow("JPEG2000"), "Rows": 8}, "damaged"),
    ],
)
def test_refusals(tmp_path, volume, write_dicom, refusal, options, cause):
    assert cause in refusal(write_dicom(tmp_path / "a", volume, **options))


def test_file_without_an_image_says_what_it_is(refusal):
    assert "(RT Plan Storage) holds no image" in refusal(SAMPLES / "rtplan.dcm")


@pytest.mark.parametrize("announced", [None, 2])
def test_undercounted_frames_are_an_error(announced, tmp_path, volume, write_dicom):
    dataset = pydicom.dcmread(path := write_dicom(tmp_path / "a", volume))
    dataset.NumberOfFrames = announced
    dataset.save_as(path)
    with pytest.raises(ScanError, match="holds 3 frames"):
        next(read_scans(path))


def with_stream(path, codestreams, syntax=uid.JPEGBaseline8Bit):
    dataset = pydicom.dcmread(path)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = pydicom.encaps.encapsulate(codestreams, has_bot=False)
    dataset["PixelData"].VR = "OB"
    dataset.save_as(path)
    return path


def test_jpeg_as_devices_bend_it(tmp_path, volume, write_dicom):
    path, jpeg = write_dicom(tmp_path / "a", volume[:1]), by_pillow("JPEG")(volume[0])
    expected = np.asarray(Image.open(io.BytesIO(jpeg)))
    for bent in (jpeg + bytes(64), jpeg.replace(b"\1\0\0\x3f\0", b"\1\0\0\0\0")):
        assert bent != jpeg
        assert np.array_equal(next(read_scans(with_stream(path, [bent]))).pixels, expected)
    with pytest.raises(ScanError, match="holds 2 frames"):
        next(read_scans(with_stream(path, [jpeg, jpeg])))
    backwards = by_pillow("JPEG2000", no_jp2=True)(volume[0])[::-1]
    with pytest.raises(ScanError, match="Zeiss's own"):
        next(read_scans(with_stream(path, [backwards], uid.JPEG2000Lossless)))


@pytest.fixture(autouse=True)
def samples_pass_for_b_scans(monkeypatch):
    """pydicom's samples are CT, MR and ultrasound."""
    monkeypatch.setattr("octkeras.data.formats.dicom._MAY_HOLD_B_SCANS", ("1.2.840.",))
