from pathlib import Path

import pytest

from octkeras.contract import OctkerasError
from octkeras.data.listing import list_dataset


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"\xff\xd8\xff")


def rows(table, *columns):
    return list(table[list(columns)].itertuples(index=False, name=None))


KERMANY = ["test/DME/DME-0042-1.jpeg", "train/CNV/CNV-81630-4.jpeg", "train/DME/DME-81630-1.jpeg"]


@pytest.mark.parametrize(
    ("inside", "beside"),
    [
        ("", []),
        ("OCT2017", ["__MACOSX/OCT2017/train/CNV/._CNV-1-1.jpeg"]),
        ("OCT2017 ", [f"oct2017/OCT2017 /{name}" for name in KERMANY]),
        ("ZhangLabData/CellData/OCT", ["ZhangLabData/CellData/chest_xray/train/NORMAL/a.jpeg"]),
    ],
)
def test_kermany_archives_open_as_downloaded(tmp_path, inside, beside):
    touch(tmp_path / inside, *KERMANY)
    touch(tmp_path, *beside)
    assert rows(list_dataset(tmp_path), "split", "label", "patient") == [
        ("test", "DME", "0042"),
        ("train", "CNV", "81630"),
        ("train", "DME", "81630"),
    ]


def test_octdl_opens_as_downloaded(tmp_path):
    touch(tmp_path / "OCTDL/OCTDL", "AMD/amd_1047099_1.jpg", "NO/no_1250592_2.jpg")
    (tmp_path / "OCTDL_labels.csv").write_text("file_name,disease\n")
    expected = [("", "AMD", "1047099"), ("", "NO", "1250592")]
    assert rows(list_dataset(tmp_path), "split", "label", "patient") == expected


def test_oct_c8_opens_as_downloaded_and_has_no_patients(tmp_path):
    root = tmp_path / "RetinalOCT_Dataset/RetinalOCT_Dataset"
    touch(root, "train/AMD/amd_train_1001.jpg", "val/MH/mh_val_1001.jpg")
    expected = [("train", "AMD", ""), ("validation", "MH", "")]
    assert rows(list_dataset(tmp_path), "split", "label", "patient") == expected


def test_class_names_survive_case_spaces_and_decomposed_accents(tmp_path):
    touch(tmp_path, "Test/e\u0301dème /a.png", "train/Édème/b.png", "train/Édème/x/c.png")
    touch(
        tmp_path, "train/正常/正常-7-1 (2).png", "train/正常/IMG-0001-0002.jpg", "train/.DS_Store"
    )
    (tmp_path / "train/empty").mkdir()
    expected = [("Édème", "")] * 3 + [("正常", ""), ("正常", "7")]
    assert rows(list_dataset(tmp_path), "label", "patient") == expected


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "holds no labelled scans"),
        (["a.png"], "a.png is in no class folder"),
        (["train/A/a.png", "train/b.png"], "b.png is in no class folder"),
        (["train/A/a.png", "extra/A/b.png"], "'extra' beside its split folders"),
        (["A/train/a.png", "B/train/b.png"], "a split inside a class"),
    ],
)
def test_unclear_layout_is_refused(tmp_path, names, message):
    touch(tmp_path, *names)
    with pytest.raises(OctkerasError, match=message):
        list_dataset(tmp_path)


def listed(folder, text, encoding="utf-8"):
    touch(folder, "é/a.png", "b.dcm")
    (folder / "data.csv").write_bytes(text.encode(encoding))
    return list_dataset(folder / "data.csv")


@pytest.mark.parametrize(
    "text",
    [
        "path,label,patient,frame\né/a.png,NA,007,\nb.dcm,CNV,7,3\n",
        "\ufeffPath;Label;Patient ID;Frame\r\né\\a.png;NA;007;\r\nb.dcm;CNV;7;3,0\r\n;;;\r\n",
        "Scans, 2024\n\nframe\tlabel\tfile name\tpatient\n\tNA\té/a.png\t007\n\n3\tCNV\tb.dcm\t7",
        'sep=,\npath, label, patient, frame, note\n./é/a.png , NA, "007"\nb.dcm,CNV,7,3.0,"a, b"',
        "path,label,patient,frame\ré/a.png,NA,007,\rpath,label,patient,frame\rb.dcm,CNV,7,3\r",
        "path,label,patient,frame\ne\u0301/a.png,NA,007\0\0,\nb.dcm,CNV\0,7,3\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    table = listed(tmp_path, text)
    assert [Path(path) for path in table["path"]] == [tmp_path / "b.dcm", tmp_path / "é/a.png"]
    expected = [("CNV", "7", 3, False), ("NA", "007", 0, True)]
    assert rows(table, "label", "patient", "frame", "whole_file") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("b.dcm,CNV", "no header row"),
        ("path,label", "holds no labelled scans"),
        ("file,image,label\nb.dcm,x,CNV", "'file' and 'image' could each be the path"),
        ("title\npath,label\n\nb.dcm,", "line 4: the label is empty"),
        ("path,label\nb.dcm,CNV,wet", "line 2: there are 3 cells under 2 headings"),
        ('path,label\nb.dcm,"CNV\nb.dcm,DME', "quotation mark"),
        ("path,label,frame\nb.dcm,CNV,3-5", "the frame or slice is '3-5'"),
        ("path,label\nb.dcm,\x1b[32mCNV", "line 2: the label .* cannot be seen"),
        ("path,label,patient\nb.dcm,CNV,7\u200b", "line 2: the patient .* cannot be seen"),
        ("path,label,split\nb.dcm,CNV,tset", "got 'tset'"),
        ("path,label,split\nb.dcm,CNV,test\né/a.png,CNV,", "line 3: the split is empty"),
        ("path,label,patient\nb.dcm,CNV,1.23457E+11", "a spreadsheet has rounded"),
        ("path,label\nelsewhere.png,CNV", "None of the files"),
    ],
)
def test_unclear_csv_is_refused_with_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(OctkerasError, match=message):
        listed(tmp_path, text)


def test_csv_in_another_encoding_is_answered_with_how_to_save_it(tmp_path):
    with pytest.raises(OctkerasError, match="CSV UTF-8"):
        listed(tmp_path, "path,label\né/a.png,CNV", "cp1252")


def test_a_column_of_splits_is_the_split_under_any_heading(tmp_path):
    table = listed(tmp_path, "path,label,set,note\nb.dcm,CNV,Train,test\né/a.png,CNV,test,blink")
    assert table["split"].tolist() == ["train", "test"]


@pytest.mark.parametrize(
    ("cell", "patient"),
    [("17.0", "17"), ('"17,00"', "17"), ("17.1", "17.1"), ("017", "017"), ("Nan Li", "Nan Li")]
    + [(word, "") for word in ("N/A", "#N/A", "NA", "nan", "NULL", "None", "-", "?", "Unknown")],
)
def test_ids_as_spreadsheets_write_them(tmp_path, cell, patient):
    assert listed(tmp_path, f"path,label,patient\nb.dcm,CNV,{cell}")["patient"].item() == patient
