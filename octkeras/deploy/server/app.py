"""The routes. No request leaves anything behind, so a client sends its rows back to sum them up."""

import hashlib
import io
from collections.abc import Iterable
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI, Query, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.middleware import Middleware
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPBearer
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from octkeras import __version__
from octkeras.contract import NOTICE
from octkeras.data.volumes import by_volume
from octkeras.data.writing import write_csv
from octkeras.deploy.eyes import by_eye, by_urgency, healthy_class
from octkeras.deploy.predictor import By, Predictor
from octkeras.deploy.rows import IDENTITY, Row
from octkeras.deploy.server import schemas
from octkeras.deploy.server.admission import Admission
from octkeras.deploy.server.guards import Guard
from octkeras.deploy.server.handlers import Answerer, Extras
from octkeras.deploy.server.limits import Limits
from octkeras.deploy.server.logs import DiscreetLog
from octkeras.deploy.server.uploads import read_uploads

_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_CLIENT_LEFT = 499  # nginx's code; only the log sees it


def create_app(
    predictor: Predictor, *, token: str | None = None, limits: Limits | None = None
) -> FastAPI:
    """The API and the page as an ASGI application.

    Args:
        token: Asked of every request but those for `/health` and the page's own files.
    """
    limits, page = limits or Limits(), _page()
    app = FastAPI(
        title="octkeras",
        version=__version__,
        description=f"Verdicts for retinal OCT scans. {NOTICE}",
        docs_url=None,  # both documentation pages load their scripts from a CDN
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        middleware=[
            Middleware(DiscreetLog),
            Middleware(Guard, token or None, {"/health", *(route.path for route in page)}),
            Middleware(Admission, limits),
        ],
        exception_handlers={RequestValidationError: _invalid, ClientDisconnect: _left},
    )

    @app.get("/health")
    async def health() -> schemas.Health:
        """Answered at once, however long the queue is."""
        return schemas.Health()

    app.include_router(
        _api(predictor, limits),
        dependencies=[Security(HTTPBearer(auto_error=False))] if token else [],  # for the schema
        responses={code: {"model": schemas.Problem} for code in ("4XX", 503)},
    )
    app.router.routes.extend(page)
    return app


def _api(predictor: Predictor, limits: Limits) -> APIRouter:
    router, answerer = APIRouter(), Answerer(predictor, limits)
    classes = predictor.metadata.classes
    row: Any = schemas.row_type(classes)
    volume: Any = schemas.volume_type()
    eye: Any = schemas.eye_type()
    stamp = {
        "Octkeras-Model": hashlib.sha256(predictor.metadata.to_json().encode()).hexdigest()[:12]
    }

    def summed(rows: list[Row], by: By) -> Iterable[Row]:
        if by != "eye":
            return by_volume(rows, classes) if by == "volume" else rows
        if missing := {name for it in rows for name in predictor.columns() if name not in it}:
            raise HTTPException(
                422, f"A row has no {min(missing)}. Send rows as /predict gave them."
            )
        cased = ({"case": repr([it[name] for name in IDENTITY])} | it for it in rows)
        try:
            return list(by_eye(cased, predictor.metadata))
        except (TypeError, KeyError) as error:
            raise HTTPException(422, "These rows are not as /predict gave them.") from error

    @router.get("/model")
    async def model() -> schemas.About:
        """The classes, the thresholds, and what they were calibrated on."""
        return schemas.About(
            metadata=predictor.metadata,
            columns=predictor.columns(),
            max_upload_bytes=limits.upload_bytes,
            notice=NOTICE,
            eye_columns=predictor.columns("eye"),
            urgency=by_urgency(predictor.metadata),
            healthy=healthy_class(predictor.metadata),
            fingerprint=stamp["Octkeras-Model"],
        )

    @router.post(
        "/predict",
        response_model=list[row] | list[eye] | list[volume],
        responses={422: {"model": schemas.unreadable_type(row)}},
        openapi_extra={"requestBody": schemas.FILES_BODY},
    )
    async def predict(
        request: Request,
        heatmaps: Annotated[bool, Query(description="Add `heatmap`, a grid from 0 to 1.")] = False,
        pictures: Annotated[bool, Query(description="Add `picture` and `overlay` URLs.")] = False,
        cases: Annotated[bool, Query(description="Add `case`, by which /eyes groups.")] = False,
        by: By = "scan",
    ) -> Response:
        """A row a B-scan or eye. Bad files get `error` rows; with no other, the status is 422."""
        uploads = await read_uploads(request, limits.files)
        answer = await answerer.answer(request, uploads, Extras(heatmaps, pictures, cases, by))
        answer.headers.update(stamp)
        return answer

    @router.post("/eyes", response_model=list[eye])
    def eyes(rows: Annotated[list[row], Body()]) -> Response:
        """Sum up rows from `/predict?cases=true` as one row an eye and visit."""
        return Response(to_json(summed(rows, "eye")), media_type="application/json", headers=stamp)

    @router.post("/volumes", response_model=list[volume])
    def volumes(rows: Annotated[list[row], Body()]) -> Response:
        """Sum up rows from `/predict` as one row a file."""
        return Response(to_json(list(by_volume(rows, classes))), media_type="application/json")

    @router.post("/csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
    def csv(rows: Annotated[list[row], Body()], by: By = "scan") -> Response:
        """Write rows from `/predict` as `octkeras predict` does, safe to open in a spreadsheet."""
        text = io.StringIO()
        write_csv(text, summed(rows, by), predictor.columns(by))
        return Response(text.getvalue(), media_type="text/csv")

    return router


def _page() -> list[Route]:
    """Files are typed here, because Windows' registry may call JavaScript plain text."""

    def route(name: str, content: bytes, media_type: str) -> Route:
        async def endpoint(request: Request) -> Response:
            return Response(content, media_type=media_type)

        return Route("/" if name == "index.html" else f"/{name}", endpoint)

    return [
        route(file.name, file.read_bytes(), media_type)
        for file in files("octkeras.deploy.server.page").iterdir()
        if (media_type := _MEDIA.get(PurePath(file.name).suffix))
    ]


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """One sentence, as every other refusal is. FastAPI's own answer echoes the whole input."""
    first = error.errors()[0]
    return JSONResponse({"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)


async def _left(request: Request, error: ClientDisconnect) -> Response:
    return Response(status_code=_CLIENT_LEFT)
