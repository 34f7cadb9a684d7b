"""Serve a model as a REST API and a page."""

import logging
import os
import re
from importlib.util import find_spec

from octkeras.contract import NOTICE, OctkerasError
from octkeras.deploy.predictor import load
from octkeras.deploy.server.limits import MB, Limits

log = logging.getLogger("octkeras")
_EXTRA = ("fastapi", "uvicorn", "python_multipart")
_TOKEN = re.compile(r"[!-~]{16,}")


def serve(
    model: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    max_upload_mb: int = Limits.upload_bytes // MB,
    queue: int = Limits.queue,
) -> None:
    """Answer requests until SIGTERM or Ctrl+C, which let those in flight finish.

    Args:
        host: Any address but loopback needs a token.
        port: 0 takes a free one.
        token: What clients must send as `Authorization: Bearer`. By default it is the variable
            `OCTKERAS_TOKEN`, which unlike an argument does not show in the list of processes.
        max_upload_mb: The largest request. Uploads are held in memory, twice this in all.
        queue: How many requests are taken at once. Further ones are answered 503.
    """
    if not all(map(find_spec, _EXTRA)):
        raise OctkerasError(
            'The server needs an extra. In your clone of octkeras, run: pip install ".[serve]"'
        )
    from octkeras.deploy.server.app import create_app
    from octkeras.deploy.server.listener import MAKE_TOKEN, TOKEN_VARIABLE, listen, run, url_of

    for name, value in {"max_upload_mb": max_upload_mb, "queue": queue}.items():
        if value < 1:
            raise OctkerasError(f"{name} must be at least 1, not {value}.")
    token = os.environ.get(TOKEN_VARIABLE) if token is None else token
    if token is not None and not _TOKEN.fullmatch(token):
        raise OctkerasError(
            f"The token must be 16 or more ASCII characters, without spaces. Run: {MAKE_TOKEN}"
        )
    with listen(host, port, has_token=token is not None) as listener:
        limits = Limits(upload_bytes=max_upload_mb * MB, queue=queue)
        app = create_app(load(model), token=token, limits=limits)
        log.info("Serving %s at %s (Ctrl+C stops it). %s", model, url_of(listener), NOTICE)
        run(app, listener)
