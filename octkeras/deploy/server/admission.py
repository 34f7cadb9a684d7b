"""The bounded queue. A request takes its place before its first byte is read."""

import asyncio
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from octkeras.deploy.server.limits import MB, Limits

RETRY_SECONDS = 2


@dataclass(eq=False)
class _Place:
    limit: int
    received: int = 0
    complete: bool = False


class Admission:
    """Middleware that counts POST requests and their bytes. Others pass, so `/health` never waits.

    It runs on the event loop alone, and so needs no lock.
    """

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self.app, self.limits = app, limits
        self.places: set[_Place] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        uploads = scope["path"].endswith("/predict")
        place = _Place(self.limits.upload_bytes if uploads else self.limits.rows_bytes)
        if refusal := self._refusal(place, int(Headers(scope=scope).get("content-length", 0))):
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await answer(scope, receive, send)
        self.places.add(place)
        try:
            return await self.app(scope, lambda: self._receive(place, receive), send)
        finally:
            self.places.remove(place)

    def _refusal(self, place: _Place, announced: int) -> HTTPException | None:
        if announced > place.limit:
            return _too_large(place.limit)
        if len(self.places) >= self.limits.queue or self._overflows(announced):
            return _busy()
        return None

    async def _receive(self, place: _Place, receive: Receive) -> Message:
        """Count what arrives, since a chunked body announces no length."""
        seconds = None if place.complete else self.limits.stall_seconds
        try:
            async with asyncio.timeout(seconds):
                message = await receive()
        except TimeoutError:
            detail = f"The upload stalled for {seconds:g} seconds. Send it again."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        size = len(message.get("body", b""))
        if place.received + size > place.limit:
            raise _too_large(place.limit)
        if self._overflows(size):
            raise _busy()
        place.received += size
        place.complete = not message.get("more_body", False)
        return message

    def _overflows(self, more: int) -> bool:
        return sum(place.received for place in self.places) + more > 2 * self.limits.upload_bytes


def _too_large(limit: int) -> HTTPException:
    return HTTPException(
        413, f"The request is over the server's limit of {limit / MB:g} MB. Send less at a time."
    )


def _busy() -> HTTPException:
    detail = f"The server's queue is full. Try again in {RETRY_SECONDS} seconds."
    return HTTPException(503, detail, {"Retry-After": str(RETRY_SECONDS)})
