"""The command, as a process of its own."""

import io
import json
import os
import re
import socket
import subprocess
import sys
from http.client import HTTPConnection

import httpx2
import pydicom
import pytest

import octkeras
from octkeras.cli import main

TOKEN = "a-token-of-enough-length"
WITHOUT_TENSORFLOW = (
    "import sys; sys.modules.update(tensorflow=None, keras=None); "
    "from octkeras.cli import main; sys.exit(main())"
)


@pytest.fixture
def server(run):
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, "serve", run, "--port", "0"]
    variables = os.environ | {"OCTKERAS_TOKEN": TOKEN}
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            headers = {"Authorization": f"Bearer {TOKEN}"}
            with httpx2.Client(
                base_url=url, headers=headers, timeout=60, trust_env=False
            ) as client:
                yield process, client
        finally:
            process.kill()


def dicom_that_pydicom_quotes():
    """Its study id is not a valid one, so pydicom warns and logs with that id in the text."""
    dataset, file = pydicom.Dataset(), io.BytesIO()
    dataset.SOPClassUID, dataset.StudyInstanceUID = "1.2.3", "1.2.3.44"
    dataset.Rows = dataset.Columns = dataset.BitsAllocated = dataset.BitsStored = 8
    dataset.SamplesPerPixel, dataset.PixelRepresentation = 1, 0
    dataset.PhotometricInterpretation, dataset.PixelData = "MONOCHROME2", bytes(64)
    dataset.save_as(file, implicit_vr=True)
    content = file.getvalue().replace(b"1.2.3.44", b"Jane-Doe")
    with pytest.warns(UserWarning, match="Jane-Doe"):
        assert pydicom.dcmread(io.BytesIO(content), force=True).StudyInstanceUID
    return content


def test_it_gives_predicts_rows_and_logs_nothing_of_the_patient(server, run, phantoms):
    process, client = server
    scans = sorted(phantoms.glob("*/*.png"))[::40]
    files = [("file", (str(path), path.read_bytes())) for path in scans]
    assert client.post("/predict", files=files).json() == list(octkeras.load(run).rows(scans))

    files = [("file", ("Jane-Doe.dcm", dicom_that_pydicom_quotes())), ("file", ("Jane", b"text"))]
    assert client.post("/predict?patient=Jane", files=files).status_code == 200
    assert client.post("/Jane-Doe").status_code == 404
    process.terminate()
    log = re.sub(r" [\d.]+ s", "", process.stderr.read())
    assert log.splitlines() == [
        "POST /predict 200",
        "POST /predict 200",
        "POST - 404",
        "Interrupted.",
    ]


def test_sigterm_finishes_the_request_in_flight(server, phantoms, eventually):
    process, client = server
    scan = next(phantoms.glob("*/*.png"))
    request = client.build_request("POST", "/predict", files={"file": scan.read_bytes()})
    body, address = request.read(), (client.base_url.host, client.base_url.port)
    connection = HTTPConnection(*address, timeout=60)
    connection.request("POST", "/predict", body[:100], dict(request.headers))
    client.get("/health")  # by its answer, the server has met the first request
    process.terminate()

    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(address) != 0

    eventually(refuses_connections)
    connection.send(body[100:])
    assert [row["path"] for row in json.load(connection.getresponse())] == ["upload"]
    assert process.wait(60) == 130


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"host": "0.0.0.0"}, "needs a token. Run: export OCTKERAS_TOKEN"),
        ({"token": ""}, "16 or more"),
        ({"token": "short"}, "16 or more"),
        ({"port": 70_000}, "from 0 to 65535"),
        ({"queue": 0}, "queue must be at least 1"),
    ],
)
def test_unsafe_or_impossible_options_are_refused(options, message, monkeypatch):
    monkeypatch.delenv("OCTKERAS_TOKEN", raising=False)
    with pytest.raises(octkeras.OctkerasError, match=message):
        octkeras.serve("unread.onnx", **options)


def test_a_port_in_use_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["serve", "unread.onnx", "--port", str(port)]) == 2
    assert f"port {port} of 127.0.0.1: address already in use" in capsys.readouterr().err


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(octkeras.OctkerasError, match=r'pip install "\.\[serve\]"'):
        octkeras.serve("unread.onnx")
