"""From uploads to the JSON of their rows, on threads that leave the event loop free."""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from octkeras.data.scans import ScanError, Upload, open_source
from octkeras.data.threads import thread_count
from octkeras.deploy.predictor import By, Predictor, Verdict
from octkeras.deploy.rows import Row
from octkeras.deploy.server.limits import MB, Limits
from octkeras.deploy.server.pictures import pictures_of

WORKERS = thread_count() + 1  # the spare one lets single scans pass long volumes


@dataclass(frozen=True)
class Extras:
    """What a client wants a row to be of, and added to a B-scan's."""

    heatmaps: bool = False
    pictures: bool = False
    cases: bool = False
    by: By = "scan"


class Answerer:
    """Runs the predictor for requests, in the order in which they arrived."""

    def __init__(self, predictor: Predictor, limits: Limits) -> None:
        self.predictor, self.limits = predictor, limits
        self.pool = ThreadPoolExecutor(WORKERS, "octkeras-serve")

    async def answer(self, request: Request, uploads: Sequence[Upload], extras: Extras) -> Response:
        """Work until done, or until the client leaves: a volume may take minutes."""
        gone = threading.Event()
        watcher = asyncio.ensure_future(request.receive())  # after the body, only a disconnect
        watcher.add_done_callback(lambda _: gone.set())
        try:
            return await asyncio.wrap_future(self.pool.submit(self._work, uploads, extras, gone))
        finally:
            watcher.cancel()

    def _work(self, uploads: Sequence[Upload], extras: Extras, gone: threading.Event) -> Response:
        if gone.is_set():
            raise ClientDisconnect
        if (frames := sum(map(_count_frames, uploads))) > self.limits.frames:
            raise HTTPException(
                413,
                f"The files hold {frames:,} B-scans, and one request may hold "
                f"{self.limits.frames:,}. Send fewer at a time.",
            )
        body, errors, rows = bytearray(b"["), [], 0

        def verdicts() -> Iterator[Verdict]:
            for verdict in self.predictor.verdicts(
                uploads, sort=extras.cases or extras.by == "eye"
            ):
                if gone.is_set():
                    raise ClientDisconnect
                yield verdict

        each = (_with_extras(verdict, extras) for verdict in verdicts())
        for row in each if extras.by == "scan" else self.predictor.summed(verdicts(), extras.by):
            body += b"," * bool(rows) + to_json(row, inf_nan_mode="null")
            rows += 1
            if row["decision"] == "error":
                errors.append(row)
            if len(body) > self.limits.answer_bytes:
                raise HTTPException(
                    413,
                    f"The answer would be over the limit of {self.limits.answer_bytes / MB:g} MB. "
                    "Send fewer B-scans, or ask for no pictures.",
                )
        if len(errors) == rows:
            return JSONResponse({"detail": _causes(errors), "rows": errors}, 422)
        body += b"]"
        return Response(memoryview(body), media_type="application/json")


def _count_frames(upload: Upload) -> int:
    try:
        with open_source(upload) as opened:
            return len(opened.frames)
    except ScanError:  # the predictor will meet it again, and give it a row
        return 0


def _with_extras(verdict: Verdict, extras: Extras) -> Row:
    row, heatmap = dict(verdict.row), None
    if verdict.outputs and row["decision"] != "reject":  # it would explain a label that is withheld
        heatmap = verdict.outputs["heatmap"]
    if extras.cases:
        row["case"] = verdict.found.case
    if extras.heatmaps:
        row["heatmap"] = None if heatmap is None else np.round(heatmap.astype(float), 4).tolist()
    if extras.pictures:
        row |= dict.fromkeys(("picture", "overlay"))
        row |= pictures_of(verdict.scan.pixels, heatmap) if verdict.scan else {}
    return row


def _causes(errors: Sequence[Row], most: int = 5) -> str:
    if not errors:
        return "The files hold no B-scan."
    named = " ".join(
        f"{row.get('path') or row.get('first_path')}: {row['reason']}" for row in errors[:most]
    )
    return named + f" {len(errors) - most:,} more files cannot be read." * (len(errors) > most)
