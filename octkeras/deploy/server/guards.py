"""Who may ask, and what a browser may do with the answer."""

import ipaddress
import secrets
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Cache-Control": "no-store",  # or a browser would keep patients' scans on its disk
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Middleware that refuses strangers before a byte of their body is read.

    Without a token, the Host header must name this machine: a hostile site can point its own name
    at 127.0.0.1, but cannot hide that name. With a token any name will do, such as a proxy's,
    since that site does not have the token.

    Args:
        public: The paths that need no token.
    """

    def __init__(self, app: ASGIApp, token: str | None, public: Collection[str]) -> None:
        self.app, self.token, self.public = app, token, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        return await (self._refusal(scope) or self.app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if self.token is None and not _names_this_machine(headers.get("host", "")):
            detail = (
                "Without a token, this server answers only to localhost and loopback addresses."
            )
            return JSONResponse({"detail": detail}, 400)
        if scope["method"] not in ("GET", "HEAD") and _is_cross_origin(headers):
            return JSONResponse({"detail": "Pages of other sites may not post here."}, 403)
        if self.token and scope["path"] not in self.public and not _bears(headers, self.token):
            detail = "The token is missing or wrong. Send it as 'Authorization: Bearer TOKEN'."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        return None


def _names_this_machine(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _is_cross_origin(headers: Headers) -> bool:
    """Any page may post a form to any address. Browsers say so, and other clients send nothing."""
    if site := headers.get("sec-fetch-site"):  # sent only to HTTPS and to localhost
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _bears(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), token.encode())
