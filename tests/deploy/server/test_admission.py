"""Over real connections, where a body arrives in pieces and a client can leave."""

import json
import logging
from contextlib import closing
from http.client import HTTPConnection

import httpx2
import pytest

PART = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
END = b"\r\n--x--\r\n"


@pytest.fixture
def begin(request):
    """Send a request's headers and the start of its body, and leave it open."""

    def send(url, body=b"", length=None, path="/predict"):
        connection = HTTPConnection(url.removeprefix("http://"), timeout=30)
        request.addfinalizer(connection.close)
        connection.putrequest("POST", path)
        connection.putheader("Content-Type", "multipart/form-data; boundary=x")
        if length is None:
            connection.putheader("Transfer-Encoding", "chunked")
            body = b"%x\r\n%b\r\n" % (len(body), body)
        else:
            connection.putheader("Content-Length", length)
        connection.endheaders(body)
        return connection

    return send


def test_an_announced_excess_is_refused_before_any_of_it_is_sent(start, begin):
    answer = begin(start(upload_bytes=2_000_000), length=2_000_001).getresponse()
    assert answer.status == 413
    assert "limit of 2 MB" in json.load(answer)["detail"]


@pytest.mark.parametrize("path", ["/predict", "/csv"])
def test_a_chunked_excess_is_refused_before_it_ends(start, begin, path):
    url = start(upload_bytes=1000, rows_bytes=1000)
    assert begin(url, PART + bytes(1000), path=path).getresponse().status == 413


def test_a_full_queue_answers_503_and_health_still_answers(start, begin, gate, tiff):
    url, body = start(graph=gate, queue=1), PART + tiff("trust") + END
    first = begin(url, body, len(body))
    assert gate.entered.wait(30)
    refused = begin(url, body, len(body)).getresponse()
    assert (refused.status, refused.headers["Retry-After"]) == (503, "2")
    assert httpx2.get(f"{url}/health", trust_env=False).status_code == 200
    gate.opened.set()
    assert first.getresponse().status == 200
    assert begin(url, body, len(body)).getresponse().status == 200


def test_all_uploads_together_hold_twice_the_limit_at_most(start, begin, gate, tiff, eventually):
    body, judged = PART + tiff("trust") + END, []
    url = start(graph=lambda scans: judged.append(1) or gate(scans), upload_bytes=len(body))
    held = [begin(url, body, len(body)) for _ in range(2)]
    eventually(lambda: len(judged) == 2)
    assert begin(url, PART).getresponse().status == 503
    gate.opened.set()
    assert [connection.getresponse().status for connection in held] == [200, 200]


def test_a_stalled_upload_loses_its_place(start, begin):
    url = start(queue=1, stall_seconds=0.2)
    assert begin(url, PART).getresponse().status == 408
    assert begin(url, PART + END, len(PART + END)).getresponse().status == 422


def test_work_stops_when_the_client_leaves(start, begin, gate, tiff, eventually, caplog):
    caplog.set_level(logging.INFO, "octkeras")
    url, body = start(graph=gate), PART + tiff(*["trust"] * 64) + END
    with closing(begin(url, body, len(body))):
        assert gate.entered.wait(30)
    httpx2.get(f"{url}/health", trust_env=False)  # by its answer, the server has seen the close
    gate.opened.set()
    eventually(lambda: "POST /predict 499" in caplog.text)
    assert gate.scans < 64
