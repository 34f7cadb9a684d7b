import io
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from octkeras.contract import Calibration, Decision, Metadata, Reason
from octkeras.deploy.predictor import Predictor
from octkeras.deploy.server.app import create_app
from octkeras.deploy.server.limits import Limits
from octkeras.deploy.server.listener import listen, url_of, uvicorn_server

# A scan's grey level chooses its verdict, so that each test knows the answer beforehand.
LEVELS = {"trust": 0, "refer": 40, "reject": 80, "disease": 120}
VERDICTS = [
    ([0.02, 0.98], [False, True], Decision.TRUST, Reason.CONFIDENT),
    ([0.7, 0.3], [True, True], Decision.REFER, Reason.AMBIGUOUS_SET),
    ([0.9, 0.1], [True, False], Decision.REJECT, Reason.UNLIKE_TRAINING),
    ([0.99, 0.01], [True, False], Decision.TRUST, Reason.CONFIDENT),
]
CALIBRATION = Calibration(
    temperature=1.5,
    coverage=0.95,
    class_conditional=False,
    floors=(0.25, 0.25),
    sweep={},
    entropy_threshold=0.5,
    spread_threshold=None,
    ood_threshold=150.0,
    always_refer=(),
    max_risk=None,
    scans=80,
    patients=40,
)
METADATA = Metadata(("wet AMD", "NORMAL"), (8, 8), calibration=CALIBRATION)


def judge_by_level(scans):
    levels = scans.mean(axis=(1, 2, 3), dtype=np.float32)
    chosen = [VERDICTS[round(level / 40)] for level in levels]
    probabilities, members, decision, reason = map(np.array, zip(*chosen, strict=True))
    return {
        "probabilities": probabilities,
        "confidence": probabilities.max(axis=1),
        "prediction_set": members,
        "decision": decision,
        "reason": reason,
        "ood_score": levels,
        "heatmap": np.tile(np.float32([[1, 0], [0, 0]]), (len(scans), 1, 1)),
        **dict.fromkeys(("entropy", "mutual_information", "mc_std"), levels / 1000),
    }


class Gate:
    """A graph that holds every call until it is opened."""

    def __init__(self):
        self.entered, self.opened, self.scans = threading.Event(), threading.Event(), 0

    def __call__(self, scans):
        self.entered.set()
        assert self.opened.wait(30)
        self.scans += len(scans)
        return judge_by_level(scans)


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.opened.set()


@pytest.fixture
def predictor():
    return Predictor(METADATA, judge_by_level)


@pytest.fixture
def tiff():
    """The bytes of a file with a frame for each decision named."""

    def write(*decisions, size=(48, 32), **options):
        first, *rest = (Image.new("L", size, LEVELS[decision]) for decision in decisions)
        file = io.BytesIO()
        first.save(file, "TIFF", save_all=True, append_images=rest, **options)
        return file.getvalue()

    return write


@pytest.fixture
def make_app():
    def make(graph=judge_by_level, token=None, architecture="custom", **limits):
        metadata = replace(METADATA, architecture=architecture)
        return create_app(Predictor(metadata, graph), token=token, limits=Limits(**limits))

    return make


@pytest.fixture
def connect(make_app):
    """A client of an application in this process."""
    return lambda **options: TestClient(make_app(**options), "http://localhost:8000")


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait


@pytest.fixture
def start(make_app, eventually):
    """Start uvicorn on a free loopback port, and give its URL."""

    @contextmanager
    def running(app):
        server, listener = uvicorn_server(app), listen("127.0.0.1", 0, has_token=False)
        url = url_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        yield url
        server.should_exit = True
        thread.join(30)

    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(running(make_app(**options)))
