"""The checks on who may send a request, and on how long it may be."""

import hmac
import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@dataclass(frozen=True)
class Limits:
    """The most that one request may take: bytes in its body, rows in its reply, and seconds."""

    body_bytes: int
    rows: int
    seconds: float


def error_reply(status: int, message: str) -> JSONResponse:
    """Return the reply `{"error": message}`, which is the form of every failure."""
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status, headers)


def is_loopback(host: str) -> bool:
    """Return whether a host name or address can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guards:
    """Middleware that refuses unauthorised or oversized requests, and adds safety headers.

    It refuses a request before reading its body, or else as soon as the body grows too long.
    """

    def __init__(self, app: ASGIApp, token: str | None, body_bytes: int) -> None:
        self._app = app
        self._token = token
        self._body_bytes = body_bytes
        self._too_long = f"the body is longer than {body_bytes:,} bytes; see serve --max-body"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._body_bytes:
                raise HTTPException(413, self._too_long)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY_HEADERS)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive_within_limit, send_with_headers)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        """Return the reply that refuses a request because of its headers, or None to let it in."""
        headers = Headers(scope=scope)
        if not self._token:
            if not _is_local_and_same_origin(headers):
                return error_reply(
                    403, "the Host or Origin is not this server's; to share it, set NGRAMDB_TOKEN"
                )
        elif scope["path"].removeprefix(scope.get("root_path", "")).startswith("/api"):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.encode("latin-1"), self._token.encode())
            if not matches or scheme.lower() != "bearer":
                return error_reply(401, "send the server's token, as Authorization: Bearer TOKEN")
        if int(headers.get("content-length", 0)) > self._body_bytes:
            return error_reply(413, self._too_long)
        return None


def _is_local_and_same_origin(headers: Headers) -> bool:
    """Return whether a request's Host is a loopback name, and its Origin, if any, is that host.

    Another site's page can make a browser call this machine, but can't fake those two headers.
    """
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return is_loopback(name) and headers.get("origin", f"http://{host}") == f"http://{host}"
