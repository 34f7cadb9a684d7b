"""A log that holds nothing that a client sent: no file name, tag, address or token."""

import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger("octkeras")
# These quote what they cannot parse, such as a malformed patient id.
_PARSERS = ("pydicom", "PIL", "imagecodecs", "nibabel", "python_multipart", "py.warnings")


class DiscreetLog:
    """Middleware that logs each POST and each fault, in place of uvicorn, which would quote."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, status = time.perf_counter(), None

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, send_and_note)
        except Exception as error:
            lines = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s%s (its message is withheld)", lines, type(error).__name__)
            if status is None:
                detail = "The server failed. Its log says where."
                await JSONResponse({"detail": detail}, 500)(scope, receive, send_and_note)
        if scope["method"] == "POST":
            route = getattr(scope.get("route"), "path", "-")  # ours, where the path is the client's
            log.info("POST %s %s %.2f s", route, status, time.perf_counter() - start)
        return None


@contextmanager
def muted_parsers() -> Iterator[None]:
    """Drop warnings, and the parsers' logs. Their levels would not do: pydicom resets its own."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, _PARSERS):
            for name, value in {"propagate": False, "handlers": [logging.NullHandler()]}.items():
                stack.callback(setattr, logger, name, getattr(logger, name))
                setattr(logger, name, value)
        logging.captureWarnings(True)
        stack.callback(logging.captureWarnings, False)
        yield
