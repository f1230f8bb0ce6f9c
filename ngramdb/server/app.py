"""Building the FastAPI application from the routes, guards and web page, and running it."""

import mimetypes
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

import ngramdb
from ngramdb._util.arguments import finite_number, whole_number
from ngramdb.errors import ParameterError, require
from ngramdb.messages import option
from ngramdb.server.guards import Guards, Limits, error_reply, is_loopback
from ngramdb.server.replies import Failure, Replies, Reply
from ngramdb.server.routes import ROUTES, Pool, Route, Served, info
from ngramdb.settings import size_in_bytes

_PAGE = Path(__file__).parent / "page"

# Each thread has a connection with caches of its own, so these numbers also bound memory.
_POOL_THREADS = {Pool.QUICK: 4, Pool.GENERAL: 4, Pool.SQL: 8, Pool.WRITES: 1}


def create_app(
    served: ngramdb.Store | ngramdb.Model,
    *,
    write: bool = False,
    token: str | None = None,
    max_body: int | str = "10M",
    max_rows: int = 10_000,
    timeout: float = 10.0,
) -> FastAPI:
    """Create the application that `serve` runs, and that any other ASGI server can run too.

    Args:
        served: An open store, or a model from `ngramdb.load`.
        write: Offer the routes `add` and `remove`. This needs a token.
        token: The bearer token that every request under `/api` must carry. Without one, the
            server answers only requests that are addressed to a loopback name.
        max_body: The longest request, in bytes or as a size such as `10M`.
        max_rows: The most results in a reply.
        timeout: The seconds after which a query is stopped.

    Returns:
        The application.

    Raises:
        ParameterError: `write` is on without a token or a store, or a limit is invalid.
    """
    require(token or not write, "a server that writes needs a token; set NGRAMDB_TOKEN")
    if isinstance(served, ngramdb.Model):
        require(not write, "a model file can't be written")
        require(not served.adapts, "serve the plain model: each request says whether to adapt")
    limits = Limits(
        size_in_bytes(max_body, "max_body", 1),
        whole_number(max_rows, "max_rows"),
        finite_number(timeout, "timeout"),
    )
    replies = Replies(limits, served.info().path)
    app = FastAPI(
        title="ngramdb",
        version=ngramdb.__version__,
        docs_url=None,
        redoc_url=None,
        responses={200: {"model": Reply}, "4XX": {"model": Failure}, 503: {"model": Failure}},
    )
    app.state.has_token = bool(token)
    app.add_middleware(Guards, token=token, body_bytes=limits.body_bytes)
    app.add_exception_handler(HTTPException, _http_error_reply)
    app.add_exception_handler(RequestValidationError, _invalid_body_reply)

    @app.get("/api/info", name="info", summary=_summary(info))
    def describe() -> Response:
        return replies.reply(partial(info, Served(served)))

    limiters = {pool: CapacityLimiter(threads) for pool, threads in _POOL_THREADS.items()}
    for name, route in ROUTES.items():
        if route.writes and not write:
            app.post(f"/api/{name}", include_in_schema=False)(_refuse_write)
        else:
            endpoint = _endpoint(route, served, replies, limiters[route.pool])
            app.post(f"/api/{name}", operation_id=name, summary=_summary(route.handler))(endpoint)

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may give another type
    app.mount("/page", StaticFiles(directory=_PAGE))
    return app


def _summary(handler: Callable[..., Any]) -> str:
    """Return the first line of a handler's docstring."""
    return (handler.__doc__ or "").partition("\n")[0]


def _endpoint(
    route: Route, served: ngramdb.Store | ngramdb.Model, replies: Replies, limiter: CapacityLimiter
) -> Callable[[Any], Awaitable[Response]]:
    """Return the function that FastAPI calls for a route, which runs it on a thread of its pool."""
    timed = not route.writes

    async def endpoint(body: Any) -> Response:
        if timed and route.rows_wanted(body) > replies.limits.rows:
            return replies.too_many_rows()
        call = partial(route.call, served, body)
        return await to_thread.run_sync(replies.reply, call, timed, limiter=limiter)

    endpoint.__annotations__["body"] = route.body  # FastAPI validates a body by its annotation
    return endpoint


def _refuse_write() -> Response:
    """Return the 403 reply that a read-only server gives in place of a route that writes."""
    return error_reply(403, "the server only reads; start it with --write to change the store")


def _http_error_reply(request: Request, error: Any) -> Response:
    """Return the reply for an HTTP error that FastAPI or a guard raised, such as a wrong path."""
    if error.status_code in (404, 405):
        cause = f"there is no {request.method} here; routes take POST, and /openapi.json lists them"
        return error_reply(404, cause)
    return error_reply(error.status_code, error.detail)


def _invalid_body_reply(_request: Request, error: Any) -> Response:
    """Return the 400 reply for a body that failed validation, naming the first wrong key."""
    problem = error.errors()[0]
    if problem["type"] == "json_invalid" or len(problem["loc"]) < 2:
        return error_reply(400, "the body must be a JSON object, sent as application/json")
    cause = (
        "this route takes no such key" if problem["type"] == "extra_forbidden" else problem["msg"]
    )
    return error_reply(400, f'"{problem["loc"][1]}": {cause[0].lower()}{cause[1:]}')


def serve(app: FastAPI, host: str, port: int, ready: Callable[[str], None]) -> None:
    """Run an application until SIGINT or SIGTERM, then let the requests under way finish.

    Args:
        app: The application that `create_app` returned.
        host, port: Where to listen. Port 0 picks a free one.
        ready: Is called with the address, once connections are accepted.

    Raises:
        ParameterError: The port is taken, or other machines could connect without a token.
    """
    require(
        is_loopback(host) or app.state.has_token,
        f"other machines can reach {option('host', host)}, so it needs a token; set NGRAMDB_TOKEN",
    )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise ParameterError(
            f"can't listen on {host}, port {port}: {error}; choose another {option('port')}"
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
