import base64
import csv
import io
import tempfile

import numpy as np
import pytest
from PIL import Image

from octkeras.data.scans import Upload
from octkeras.data.writing import write_rows


def post(client, contents, **params):
    return client.post(
        "/predict", files=[("file", item) for item in contents.items()], params=params
    )


def decoded(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def test_rows_are_the_predictors_and_a_bad_file_gets_an_error_row(client, predictor, tiff):
    files = {"眼 1.tif": tiff("trust", "refer"), "notes.jpg": b"text", "b.tif": tiff("reject")}
    rows = post(client, files).json()
    assert rows == list(predictor.rows(Upload(*item) for item in files.items()))
    assert [row["decision"] for row in rows] == ["trust", "refer", "error", "reject"]


def test_nothing_readable_is_a_422_that_names_each_file_and_cause(client):
    answer = post(client, {"a.jpg": b"", "b.jpg": b"text"})
    assert answer.status_code == 422
    assert answer.json()["detail"].startswith("a.jpg: the file is empty. b.jpg: it is not a JPEG")
    assert [row["decision"] for row in answer.json()["rows"]] == ["error", "error"]


def test_a_files_name_is_never_opened_as_a_path(client, tiff, tmp_path):
    (path := tmp_path / "scan.tif").write_bytes(tiff("trust"))
    assert post(client, {str(path): b""}).json()["detail"].endswith("the file is empty.")


def test_a_rejected_scan_has_a_picture_but_no_heatmap(client, tiff):
    files = {"a.tif": tiff("refer", "reject"), "bad": b"text"}
    referred, rejected, bad = post(client, files, heatmaps=True, pictures=True).json()
    assert referred["heatmap"] == [[1, 0], [0, 0]]
    assert rejected["heatmap"] is rejected["overlay"] is bad["picture"] is None
    np.testing.assert_array_equal(decoded(rejected["picture"]), np.full((32, 48), 80))


def test_the_overlay_is_yellow_at_the_peak_and_the_bare_scan_elsewhere(client, tiff):
    overlay = decoded(post(client, {"a": tiff("refer")}, pictures=True).json()[0]["overlay"])
    plasma_peak = np.array([240, 249, 33])
    np.testing.assert_allclose(overlay[0, 0], 0.45 * 40 + 0.55 * plasma_peak, atol=5)
    np.testing.assert_allclose(overlay[-1, -1], 40, atol=5)


def test_a_large_scan_is_pictured_smaller_in_its_own_proportions(client, tiff):
    row = post(client, {"a": tiff("trust", size=(3072, 100))}, pictures=True).json()[0]
    assert decoded(row["picture"]).shape == (50, 1536)


def test_a_score_that_is_not_finite_is_null(connect, predictor, tiff):
    client = connect(graph=lambda scans: predictor.graph(scans) | {"ood_score": [np.nan]})
    assert post(client, {"a": tiff("reject")}).json()[0]["ood_score"] is None


def test_a_large_upload_never_reaches_the_disk(client, tiff, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))  # spooling would raise
    assert post(client, {"a": tiff("trust", size=(2000, 2000))}).status_code == 200


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"content": b"pixels"}, 415, "not multipart/form-data"),
        ({"files": {"scan": ("a.jpg", b"x")}}, 400, "'scan' is unknown"),
        ({"files": {"file": (None, b"a.jpg")}}, 400, "'file' has no file name"),
        ({"files": [("file", ("a.jpg", b"x"))] * 3}, 400, "number of files is 2"),
        ({"headers": {"Content-Type": "multipart/form-data"}}, 400, "Missing boundary"),
        ({"params": {"heatmaps": "perhaps"}}, 422, "query.heatmaps"),
    ],
)
def test_a_malformed_request_is_told_its_fault(connect, request_, status, cause):
    answer = connect(files=2).post("/predict", **request_)
    assert answer.status_code == status
    assert cause in answer.json()["detail"]


def test_a_body_cut_short_does_not_quietly_lose_its_last_file(client, tiff):
    whole = client.build_request("POST", "/predict", files=[("file", ("a", tiff("trust")))] * 2)
    headers = {"Content-Type": whole.headers["Content-Type"]}
    answer = client.post("/predict", content=whole.read()[:-100], headers=headers)
    assert answer.status_code == 400
    assert "ends before its last boundary" in answer.json()["detail"]


def test_too_many_frames_are_refused_before_any_is_judged(connect, gate, tiff):
    volume = tiff("trust", "trust", "trust")
    answer = post(connect(graph=gate, frames=5), {"a": volume, "b": volume})
    assert answer.status_code == 413
    assert "hold 6 B-scans" in answer.json()["detail"]
    assert not gate.entered.is_set()


def test_a_small_volume_cannot_unfold_into_an_unbounded_answer(connect, gate, tiff):
    gate.opened.set()
    files = {"a": tiff(*["trust"] * 64, size=(512, 512), compression="tiff_deflate")}
    answer = post(connect(graph=gate, answer_bytes=20_000), files, pictures=True)
    assert answer.status_code == 413
    assert gate.scans < 64


@pytest.mark.parametrize("by", ["scan", "volume"])
def test_the_csv_is_the_one_that_predict_writes(client, predictor, tiff, tmp_path, by):
    files = {"=1+1,é.tif": tiff("trust", "refer", "reject"), "bad": b"text"}
    rows = predictor.rows([Upload(*item) for item in files.items()], by=by)
    write_rows(tmp_path / "rows.csv", rows, predictor.columns(by))
    answer = client.post("/csv", json=post(client, files).json(), params={"by": by})
    assert answer.content == (tmp_path / "rows.csv").read_bytes()
    assert next(csv.DictReader(io.StringIO(answer.text)))["path"] == "'=1+1,é.tif"


def test_a_volume_is_summed_up_from_its_rows(client, tiff):
    rows = post(client, {"a": tiff("trust", "refer", "refer", "trust")}).json()
    (volume,) = client.post("/volumes", json=rows).json()
    assert (volume["decision"], volume["doubtful_frames"]) == ("refer", "1-2")


def test_rows_that_are_not_ours_are_refused_by_field(client):
    answer = client.post("/csv", json=[{"path": "a"}])
    assert (answer.status_code, answer.json()["detail"]) == (422, "body.0.frame: Field required.")


def test_the_model_tells_its_classes_thresholds_and_calibration(client):
    metadata = client.get("/model").json()["metadata"]
    assert metadata["classes"] == ["wet AMD", "NORMAL"]
    assert metadata["calibration"]["ood_threshold"] == 150
    assert metadata["calibration"]["patients"] == 40


def test_the_schema_describes_the_rows_that_are_sent(client, tiff):
    schema = client.get("/openapi.json").json()["components"]["schemas"]["Row"]
    assert set(schema["required"]) <= set(post(client, {"a": tiff("trust")}).json()[0])
    full = post(client, {"a": tiff("trust")}, cases=True, heatmaps=True, pictures=True).json()[0]
    assert list(schema["properties"]) == list(full)


@pytest.mark.parametrize("path", ["/docs", "/redoc"])
def test_pages_that_load_from_a_cdn_are_off(client, path):
    assert client.get(path).status_code == 404


def test_a_folder_of_slices_gives_one_eye_at_once_or_from_its_rows(client, tiff):
    files = {f"eye/{n}.tif": tiff("disease" if n in (9, 10) else "trust") for n in (10, 1, 9)}
    [eye] = post(client, files | {"eye/Thumbs.db": b"text"}, by="eye").json()
    assert (eye["label"], eye["decision"], eye["findings"]) == ("wet AMD", "trust", "wet AMD: 1-2")
    [again] = client.post("/eyes", json=post(client, files, cases=True).json()).json()
    assert again.items() >= eye.items()
