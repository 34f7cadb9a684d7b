import pytest

from octkeras.commands.audit import audit
from octkeras.contract import OctkerasError
from octkeras.data.listing import list_dataset

SHEET = """path,disease,kind,patient,split
1.jpg,AMD,drusen,1,train
2.jpg,AMD,,2,train
3.jpg,NO,,3,train
4.jpg,RAO,,4,test
5.jpg,NO,,5,test
"""


@pytest.fixture
def listed(tmp_path):
    for name in ("a/CNV/CNV-1-1.jpg", "b/1.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(b"\xff\xd8\xff")
    (tmp_path / "b/labels.csv").write_text(SHEET)

    def list_toml(second):
        text = f'[sources.a]\npath = "a"\n[sources.b]\npath = "b/labels.csv"\n{second}'
        (tmp_path / "data.toml").write_text(text)
        table = list_dataset(tmp_path / "data.toml")
        return table[["source", "patient", "label", "split"]].to_numpy().tolist()

    return list_toml


def test_each_source_has_its_own_labels_and_patients(listed):
    assert listed('labels = { no = "NORMAL", AMD = ["DRUSEN", "CNV"], RAO = [] }') == [
        ["a", "a:1", "CNV", "train"],
        ["b", "b:1", "CNV|DRUSEN", "train"],
        ["b", "b:2", "CNV|DRUSEN", "train"],
        ["b", "b:3", "NORMAL", "train"],
        ["b", "b:5", "NORMAL", "test"],
    ]


def test_a_source_may_be_one_split_with_finer_labels(listed):
    second = 'split = "train"\nsublabel_column = "Kind"\nlabels = { RAO = [], AMD = "cnv|drusen" }'
    assert [row[2:] for row in listed(second)] == [
        ["CNV", ""],
        ["drusen", ""],
        ["CNV|drusen", ""],
        ["NO", ""],
    ]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('labels = { NORMAL = "NO" }', "source b: no scan has the label 'NORMAL'.* AMD, NO, RAO"),
        ('labels = { NO = "A", no = "B" }', "give the label 'no' once"),
        ("labels = { NO = 1 }", "give the label 'NO' once"),
        ('label = { NO = "NORMAL" }', "got 'label'"),
        ("split = 1", "split is text"),
        ('split = "validation"', "leave no scan"),
        ('sublabel_column = "stage"', "no header row that names .* stage"),
        ("[sources.c]", "source c: it has no path"),
        ("[source.c]", "unknown key 'source'"),
        ("labels = {", "is not TOML"),
    ],
)
def test_unclear_sources_are_refused(listed, second, message):
    with pytest.raises(OctkerasError, match=message):
        listed(second)


def test_one_id_in_two_sources_is_two_patients_in_tags_too(tmp_path, volume, write_dicom):
    for number, frame in enumerate(volume):
        write_dicom(tmp_path / f"{number}.dcm", frame[None], PatientID="7")
    write_dicom(tmp_path / "copy.dcm", volume[:1], PatientID="7")
    (tmp_path / "data.csv").write_text(
        "path,label,source,split\n0.dcm,CNV,a,train\ncopy.dcm,drusen | cnv,a,train\n"
        "1.dcm,DME,b,test\n2.dcm,DME,b,test\n"
    )
    result = audit(tmp_path / "data.csv")
    assert (result.scans_by_patient, result.faults) == ({"a:7": 2, "b:7": 2}, ())
    assert result.counts_by_source["a"].scans_by_class == {"CNV": 1, "CNV|drusen": 1, "DME": 0}
    assert "Ids in more than one source, taken to be other people: 1." in result.summary()
