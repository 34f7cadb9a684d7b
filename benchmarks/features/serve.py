"""`octkeras serve` on loopback, beside the predictor in process and a plain FastAPI wrapper.

32 clients, which share the machine with the servers, each send one file a request. Among many
JPEGs, every eighth is broken. The feature fails if an answer differs from the predictor's.
"""

import json
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import octkeras
from benchmarks.bench import Bench
from benchmarks.inputs import Scans
from benchmarks.interfaces import HTTP, OCTKERAS
from benchmarks.measuring import Job, Work
from benchmarks.table import Row

HOST, CLIENTS, BROKEN_EVERY = "127.0.0.1", 32, 8
PLAIN_JPEGS, PLAIN_VOLUMES = 64, 4
"""The plain wrapper is slow, so it gets only the first files, and its time is scaled up."""
BOUNDARY = b"0f3c9a5e7b1d4862a6c8e0b2d4f61735"


class Server(NamedTuple):
    pid: int
    port: int


def rows(bench: Bench) -> Iterator[Row]:
    ours = [*OCTKERAS, "serve", bench.model, "--host", HOST, "--port", "0"]
    theirs = [sys.executable, "-m", "benchmarks.plain_server", str(bench.keras)]
    with (
        _serving(ours, bench.out("serve.log")) as server,
        _serving(theirs, bench.out("plain.log")) as plain,
    ):
        compare = partial(_compare, bench, server, plain)
        yield from compare("serve", bench.one, 1)
        yield from compare("serve: heatmap", bench.one, 1, "/predict?heatmaps=true")
        yield from compare("serve", _some_broken(bench.jpegs(), bench.out("broken")), PLAIN_JPEGS)
        yield from compare("serve", bench.volumes(1 / 4), PLAIN_VOLUMES)


def _compare(
    bench: Bench,
    server: Server,
    plain: Server,
    feature: str,
    scans: Scans,
    plain_files: int,
    route: str = "/predict",
) -> Iterator[Row]:
    paths, many = list(scans.files), len(scans) > 1
    few = scans.only(paths[:plain_files])
    served, alone, wrapped = bench.race(
        Job(HTTP, partial(_clients, server.port, route, paths), server.pid),
        Job("the predictor in process", partial(_in_process, bench.model, paths)),
        Job("plain FastAPI", partial(_clients, plain.port, "/predict", [*few.files]), plain.pid),
    )
    _check(served.result, alone.result)
    if len(few) < len(scans):
        name = f"{wrapped.name}, scaled from {len(few)} scans"
        wrapped = replace(wrapped, name=name, seconds=wrapped.seconds * len(scans) / len(few))
    yield Row(feature, scans, served, alone, speed=0.9 if many else None)
    yield Row(feature, scans, served, wrapped, speed=2)


@contextmanager
def _serving(command: Sequence[str], log: Path) -> Iterator[Server]:
    """Run a server, which takes a free port and names it in its log."""
    environment = {name: value for name, value in os.environ.items() if name != "OCTKERAS_TOKEN"}
    with log.open("w") as stream:
        process = subprocess.Popen(command, stdout=stream, stderr=stream, env=environment)
    try:
        deadline = time.monotonic() + 300
        while not (found := re.search(rf"http://{HOST}:(\d+)\s", log.read_text())):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server did not start: {log.read_text()[-2000:]}")
            time.sleep(0.1)
        yield Server(process.pid, int(found[1]))
    finally:
        process.kill()
        process.wait()


def _some_broken(scans: Scans, folder: Path) -> Scans:
    paths = list(scans.files)
    folder.mkdir(exist_ok=True)
    for number, place in enumerate(range(BROKEN_EVERY - 1, len(paths), BROKEN_EVERY)):
        content = Path(paths[place]).read_bytes()[:40] if number % 2 else b"not a scan"
        broken = folder / f"{place}.jpeg"
        broken.write_bytes(content)
        paths[place] = str(broken)
    return replace(scans, kind="good or broken file", files=dict.fromkeys(paths, 1))


def _clients(port: int, route: str, paths: Sequence[str]) -> Work:
    pool, post = ThreadPoolExecutor(CLIENTS), partial(_post, port, route)
    for path in paths[:2]:  # Keras compiles for the first size, and again for any size
        post(path)
    return lambda: list(pool.map(post, paths))


def _post(port: int, route: str, path: str) -> bytes:
    part = b'Content-Disposition: form-data; name="file"; filename="scan"'
    content = Path(path).read_bytes()
    body = b"--%b\r\n%b\r\n\r\n%b\r\n--%b--\r\n" % (BOUNDARY, part, content, BOUNDARY)
    headers = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY.decode()}"}
    with closing(HTTPConnection(HOST, port, timeout=600)) as connection:
        connection.request("POST", route, body, headers)
        answer = connection.getresponse()
        if answer.status not in (200, 422):
            raise RuntimeError(f"The server answered {answer.status}: {answer.read()!r}")
        return answer.read()


def _in_process(model: str, paths: Sequence[str]) -> Work:
    predictor = octkeras.load(model)
    list(predictor.rows(paths[:2]))
    return lambda: list(predictor.rows(paths))


def _check(answers: Sequence[bytes], expected: Sequence[dict[str, Any]]) -> None:
    bodies = map(json.loads, answers)
    served = [row for body in bodies for row in (body["rows"] if isinstance(body, dict) else body)]
    for one, other in zip(served, expected, strict=True):
        if not all(
            _same(name, one[name], other[name])
            for name in other.keys() - {"path", "series", "slice"}
        ):
            raise RuntimeError(f"The server gave {one}, and the predictor {other}.")


def _same(name: str, one: Any, other: Any) -> bool:
    """In float32, batches of different sizes round differently."""
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-6)
    if name == "reason":  # its brackets quote a score
        return one.partition(" (")[0] == other.partition(" (")[0]
    return one == other
