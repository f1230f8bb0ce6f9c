"""The function that runs the application on a socket, with uvicorn."""

import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from ngramdb.errors import ParameterError, require
from ngramdb.messages import option
from ngramdb.server.guards import is_loopback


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
