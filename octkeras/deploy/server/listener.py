"""Take an address, and answer on it until a signal comes."""

import errno
import ipaddress
import os
import socket

import uvicorn
from starlette.types import ASGIApp

from octkeras.contract import OctkerasError
from octkeras.deploy.server.logs import log, muted_parsers

TOKEN_VARIABLE = "OCTKERAS_TOKEN"
MAKE_TOKEN = f'export {TOKEN_VARIABLE}="$(openssl rand -hex 24)"'


def listen(host: str, port: int, *, has_token: bool) -> socket.socket:
    """Bind the port. An address that other machines can reach is refused without a token."""
    if not 0 <= port < 2**16:
        raise OctkerasError(f"The port must be from 0 to 65535, not {port}.")
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise OctkerasError(f"{host!r} is not an address. Give one such as 127.0.0.1.") from error
    exposed = not ipaddress.ip_address(address[0]).is_loopback
    if exposed and not has_token:
        raise OctkerasError(
            f"Other machines can reach {host}, so it needs a token. Run: {MAKE_TOKEN}"
        )
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        option = "`host`" if error.errno == errno.EADDRNOTAVAIL else "`port`"
        raise OctkerasError(
            f"Cannot listen on port {port} of {host}: {cause}. Choose another with {option}."
        ) from error
    # asyncio sets this only on sockets of its own making. Without it, an answer can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if exposed:
        log.warning("Scans and the token will cross the network unencrypted. Add a TLS proxy.")
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def uvicorn_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        access_log=False,  # it quotes the URL
        http="h11",  # httptools, if it is installed, would take headers of any length
        proxy_headers=False,
        log_config=None,
        log_level="warning",
        server_header=False,
        ws="none",
    )
    return uvicorn.Server(config)


def run(app: ASGIApp, listener: socket.socket) -> None:
    """On SIGTERM or Ctrl+C, take no more requests and finish those in flight."""
    with muted_parsers():
        uvicorn_server(app).run([listener])
