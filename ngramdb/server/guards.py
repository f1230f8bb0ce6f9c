"""Who may ask, and how much."""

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
    body_bytes: int
    rows: int
    seconds: float


def error_reply(status: int, message: str) -> JSONResponse:
    """The one form of every failure."""
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status, headers)


def is_loopback(host: str) -> bool:
    """Whether only this machine can be meant."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guards:
    """Middleware that refuses a request before its body is read, or as soon as that is too long."""

    def __init__(self, app: ASGIApp, token: str | None, body_bytes: int) -> None:
        self._app, self._token, self._body_bytes = app, token, body_bytes
        self._too_long = f"the body is longer than {body_bytes:,} bytes; see serve --max-body"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._body_bytes:
                raise HTTPException(413, self._too_long)
            return message

        async def safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY_HEADERS)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, limited, safely)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if not self._token:
            if not _is_own(headers):
                return error_reply(
                    403, "the Host or Origin is not this server's; to share it, set NGRAMDB_TOKEN"
                )
        elif scope["path"].removeprefix(scope.get("root_path", "")).startswith("/api"):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(given.encode("latin-1"), self._token.encode())
            if not right or scheme.lower() != "bearer":
                return error_reply(401, "send the server's token, as Authorization: Bearer TOKEN")
        if int(headers.get("content-length", 0)) > self._body_bytes:
            return error_reply(413, self._too_long)
        return None


def _is_own(headers: Headers) -> bool:
    """A page elsewhere can make a browser call this machine, but can't fake these two."""
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return is_loopback(name) and headers.get("origin", f"http://{host}") == f"http://{host}"
