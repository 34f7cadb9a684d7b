"""Load `octkeras serve` on loopback, and compare it with the predictor and with a plain wrapper.

    python benchmarks/serving.py MODEL SCANS [--keras FILE.keras] [--seconds 10]

32 clients each send one file a request, and every eighth file is broken. The predictor and the
server take the same files in turn, three times. Then they go to FastAPI around Keras's
`model.predict`, on the same network, which gives only probabilities. The clients share the
machine with the servers. The exit status is 1 if an answer differs from the predictor's in a word,
or in a score by more than one part in 10,000.
"""

import argparse
import importlib
import json
import math
import socket
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil

import octkeras
from octkeras.data.scans import Upload, find_sources
from octkeras.runs.resolving import resolve

HOST, CLIENTS, ROUNDS, BROKEN_EVERY = "127.0.0.1", 32, 3, 8
BOUNDARY = b"0f3c9a5e7b1d4862a6c8e0b2d4f61735"
Answer = tuple[int, bytes]


def serve_octkeras(model: str, port: int) -> None:
    octkeras.serve(model, host=HOST, port=port)


def serve_plain(path: str, port: int) -> None:
    """What one would write first."""
    importlib.import_module("octkeras.layers")  # imports TensorFlow quietly
    import cv2
    import numpy as np
    import uvicorn
    from fastapi import FastAPI, HTTPException, UploadFile

    from octkeras.reliability.verdict import classifier_of, load_verdict

    model, app = classifier_of(load_verdict(path)), FastAPI()
    height, width = model.input_shape[1:3]
    model.predict(np.zeros((1, height, width, 1)), verbose=0)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)

    @app.post("/predict")
    def predict(file: UploadFile) -> list[float]:
        grey = cv2.imdecode(np.frombuffer(file.file.read(), np.uint8), cv2.IMREAD_GRAYSCALE)
        if grey is None:
            raise HTTPException(422)
        scan = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
        odds = np.exp(model.predict(scan[None, ..., None].astype("float32"), verbose=0)[0])
        return (odds / odds.sum()).tolist()

    uvicorn.run(app, host=HOST, port=port, log_level="warning")


@contextmanager
def started(server: Callable[[str, int], None], model: str) -> Iterator[tuple[int, psutil.Process]]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    process = get_context("spawn").Process(target=server, args=(model, port))
    process.start()
    try:
        deadline = time.monotonic() + 120
        while not is_up(port):
            if not process.is_alive() or time.monotonic() > deadline:
                sys.exit(f"{server.__name__} did not start.")
            time.sleep(0.2)
        yield port, psutil.Process(process.pid)
    finally:
        process.kill()
        process.join()


def is_up(port: int) -> bool:
    with closing(HTTPConnection(HOST, port, timeout=60)) as connection:
        try:
            connection.request("GET", "/health")
            return bool(connection.getresponse().read())
        except OSError:
            return False


def post(port: int, upload: Upload) -> Answer:
    part = b'Content-Disposition: form-data; name="file"; filename="%b"' % upload.name.encode()
    body = b"--%b\r\n%b\r\n\r\n%b\r\n--%b--\r\n" % (BOUNDARY, part, upload.content, BOUNDARY)
    headers = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY.decode()}"}
    with closing(HTTPConnection(HOST, port, timeout=120)) as connection:
        connection.request("POST", "/predict", body, headers)
        answer = connection.getresponse()
        return answer.status, answer.read()


def flood(port: int, uploads: Sequence[Upload]) -> tuple[float, list[Answer], float]:
    """The seconds taken, the answers, and the longest that `/health` took meanwhile."""

    def timed_post(upload: Upload) -> tuple[Answer, float]:
        return post(port, upload), time.perf_counter()

    start, slowest = time.perf_counter(), 0.0
    with ThreadPoolExecutor(CLIENTS) as pool:
        futures = [pool.submit(timed_post, upload) for upload in uploads]
        while not futures[-1].done():
            asked = time.perf_counter()
            slowest = max(slowest, time.perf_counter() - asked if is_up(port) else math.inf)
            time.sleep(0.5)
    answers, ends = zip(*(future.result() for future in futures), strict=True)
    return max(ends) - start, list(answers), slowest


def workload(scans: str, count: int) -> list[Upload]:
    paths = cycle(islice(find_sources(scans), 256))
    uploads = []
    for index, path in enumerate(islice(paths, count)):
        content = Path(path).read_bytes()
        if index % BROKEN_EVERY == BROKEN_EVERY - 1:
            content = (content[:40], b"not a scan")[index // BROKEN_EVERY % 2]
        uploads.append(Upload(str(index), content))
    return uploads


def count_wrong(answers: Sequence[Answer], rows: Sequence[dict[str, Any]]) -> int:
    served = []
    for status, body in answers:
        if status in (200, 422):
            served += json.loads(body) if status == 200 else json.loads(body)["rows"]
    by_place = {(row["path"], row["frame"]): row for row in served}
    return sum(not agree(by_place.get((row["path"], row["frame"]), {}), row) for row in rows)


def agree(served: dict[str, Any], expected: dict[str, Any]) -> bool:
    """In float32, a batch of one rounds differently from a batch of eight."""

    def same(name: str, one: Any, other: Any) -> bool:
        if isinstance(one, float) and isinstance(other, float):
            return math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-6)
        if name == "reason" and expected["decision"] != "error":  # its brackets quote a score
            return one.partition(" (")[0] == other.partition(" (")[0]
        return one == other

    return served.keys() == expected.keys() and all(same(k, served[k], expected[k]) for k in served)


def in_process(predictor: octkeras.Predictor, uploads: Sequence[Upload]) -> tuple[float, list[Any]]:
    start = time.perf_counter()
    rows = list(predictor.rows(uploads))
    return time.perf_counter() - start, rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("scans", metavar="SCANS", help="a folder of single B-scans")
    parser.add_argument("--keras", help="for the plain wrapper; default: MODEL's own Keras file")
    parser.add_argument("--seconds", type=float, default=10, help="about how long a turn takes")
    options = parser.parse_args()
    keras = resolve(options.keras or options.model).require_keras("The plain wrapper")

    predictor, sample = octkeras.load(options.model), workload(options.scans, 16)
    pace = min(in_process(predictor, sample)[0] for _ in range(2)) / len(sample)
    uploads = workload(options.scans, min(max(round(options.seconds / pace), 2 * CLIENTS), 4096))
    print(f"{len(uploads):,} files a turn, {CLIENTS} clients, {predictor.metadata.precision}\n")
    print("| Turn | In process, files/s | Served, files/s | Share | Memory, MB | /health, ms |")
    print("|--:|--:|--:|--:|--:|--:|")
    shares, rates, statuses, wrong = [], [], Counter[int](), 0
    with started(serve_octkeras, options.model) as (port, process):
        flood(port, sample)
        for turn in range(1, ROUNDS + 1):
            alone, rows = in_process(predictor, uploads)
            served, answers, health = flood(port, uploads)
            wrong += count_wrong(answers, rows)
            statuses.update(status for status, _ in answers)
            shares.append(alone / served)
            rates.append(len(uploads) / served)
            print(
                f"| {turn} | {len(uploads) / alone:.1f} | {rates[-1]:.1f} | {shares[-1]:.0%} "
                f"| {process.memory_info().rss / 1e6:.0f} | {1000 * health:.0f} |",
                flush=True,
            )
    print(f"\nStatuses: {dict(statuses)}. Rows that differ from predict's: {wrong}.")
    print(f"Median share of in-process throughput: {statistics.median(shares):.0%}.", flush=True)

    with started(serve_plain, str(keras)) as (port, _):
        flood(port, sample)
        seconds, answers, _ = flood(port, uploads[: 2 * CLIENTS])
    plain = len(answers) / seconds
    print(
        f"Plain wrapper: {plain:.1f} files/s, statuses {dict(Counter(s for s, _ in answers))}. "
        f"octkeras is {statistics.median(rates) / plain:.2f} times as fast."
    )
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
