"""The application: routes, guards and the page, put together."""

import inspect
import mimetypes
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

import ngramdb
from ngramdb._util.arguments import finite_number, whole_number
from ngramdb.errors import require
from ngramdb.server.guards import Guards, Limits, error_reply
from ngramdb.server.replies import Failure, Replies, Reply
from ngramdb.server.routes import READING, WRITING, Routes
from ngramdb.settings import size_in_bytes

_PAGE = Path(__file__).parent / "page"

# Each kind of work has threads of its own, so that slow queries can't hold up quick ones. Each
# thread has a connection with caches, so their number also bounds memory.
_THREADS = {("prob", "predict", "count", "sources"): 4, ("sql",): 8, WRITING: 1}
_OTHER_THREADS = 4


def create_app(
    served: ngramdb.Store | ngramdb.Model,
    *,
    write: bool = False,
    token: str | None = None,
    max_body: int | str = "10M",
    max_rows: int = 10_000,
    timeout: float = 10.0,
) -> FastAPI:
    """Make the application that `serve` runs, for any ASGI server.

    Args:
        served: An open store, or a model from `ngramdb.load`.
        write: Offer `add` and `remove`. It needs a token.
        token: What every request under `/api` must bear. Without one, only loopback names serve.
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
    routes, replies = Routes(served), Replies(limits, served.info().path)
    app = FastAPI(
        title="ngramdb",
        version=ngramdb.__version__,
        docs_url=None,
        redoc_url=None,
        responses={200: {"model": Reply}, "4XX": {"model": Failure}, 503: {"model": Failure}},
    )
    app.state.has_token = bool(token)
    app.add_middleware(Guards, token=token, body_bytes=limits.body_bytes)
    app.add_exception_handler(HTTPException, _refused)
    app.add_exception_handler(RequestValidationError, _invalid)

    @app.get("/api/info", summary=routes.info.__doc__)
    def info() -> Response:
        return replies.reply(routes.info)

    threads = {names: CapacityLimiter(count) for names, count in _THREADS.items()}
    others = CapacityLimiter(_OTHER_THREADS)
    for name in READING + WRITING:
        if name in WRITING and not write:
            app.post(f"/api/{name}", include_in_schema=False)(_read_only)
        else:
            limiter = next((threads[names] for names in threads if name in names), others)
            route = getattr(routes, name)
            endpoint = _endpoint(route, replies, limits, limiter)
            app.post(f"/api/{name}", operation_id=name, summary=route.__doc__)(endpoint)

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    app.mount("/page", StaticFiles(directory=_PAGE))
    return app


def _endpoint(
    route: Callable[[Any], Any], replies: Replies, limits: Limits, limiter: CapacityLimiter
) -> Callable[[Any], Awaitable[Response]]:
    timed = route.__name__ not in WRITING

    async def endpoint(body: Any) -> Response:
        if timed and body.rows_wanted() > limits.rows:
            return replies.too_many_rows()
        return await to_thread.run_sync(replies.reply, partial(route, body), timed, limiter=limiter)

    endpoint.__annotations__["body"] = inspect.signature(route).parameters["body"].annotation
    return endpoint


def _read_only() -> Response:
    return error_reply(403, "the server only reads; start it with --write to change the store")


def _refused(request: Request, error: Any) -> Response:
    if error.status_code in (404, 405):
        cause = f"there is no {request.method} here; routes take POST, and /openapi.json lists them"
        return error_reply(404, cause)
    return error_reply(error.status_code, error.detail)


def _invalid(_request: Request, error: Any) -> Response:
    problem = error.errors()[0]
    if problem["type"] == "json_invalid" or len(problem["loc"]) < 2:
        return error_reply(400, "the body must be a JSON object, sent as application/json")
    cause = (
        "this route takes no such key" if problem["type"] == "extra_forbidden" else problem["msg"]
    )
    return error_reply(400, f'"{problem["loc"][1]}": {cause[0].lower()}{cause[1:]}')
