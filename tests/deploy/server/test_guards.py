import logging

import pytest

TOKEN = "a-token-of-enough-length"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost", 200),
        ("LOCALHOST:9000", 200),
        ("127.0.0.1:8000", 200),
        ("[::1]:8000", 200),
        ("rebound.example:8000", 400),
        ("localhost.example", 400),
        ("127.0.0.1.example", 400),
        ("[::1", 400),
        ("", 400),
    ],
)
def test_only_this_machines_names_are_answered(client, host, status):
    assert client.get("/model", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://localhost:8000"}, 200),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_sites_cannot_post(client, tiff, headers, status):
    answer = client.post("/predict", files={"file": tiff("trust")}, headers=headers)
    assert answer.status_code == status


@pytest.mark.parametrize("given", [b"", b"Bearer", b"Bearer wrong", b"Bearer \xe9", TOKEN.encode()])
def test_a_wrong_token_opens_no_route(connect, given):
    client = connect(token=TOKEN)
    routes = {"GET": ["/model", "/openapi.json"], "POST": ["/predict", "/csv", "/volumes"]}
    for method, paths in routes.items():
        for path in paths:
            assert client.request(method, path, headers={"Authorization": given}).status_code == 401


def test_the_token_is_enough_under_a_proxys_name(connect):
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "oct.example"}
    assert connect(token=TOKEN).get("/model", headers=headers).status_code == 200


def test_health_needs_no_token(connect):
    assert connect(token=TOKEN).get("/health").json() == {"status": "ok"}


def test_a_browser_may_neither_store_an_answer_nor_load_from_outside(client):
    headers = client.get("/").headers
    assert headers["Cache-Control"] == "no-store"
    assert headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_a_fault_is_logged_without_its_message(connect, tiff, caplog):
    name = "Jane-Doe.tif"

    def failing_graph(scans):
        raise RuntimeError(name)

    with caplog.at_level(logging.INFO, "octkeras"):
        answer = connect(graph=failing_graph).post(
            "/predict", files={"file": (name, tiff("trust"))}
        )
    assert answer.status_code == 500
    assert "in failing_graph" in caplog.text
    assert "RuntimeError" in caplog.text
    assert "Jane" not in caplog.text + answer.text
