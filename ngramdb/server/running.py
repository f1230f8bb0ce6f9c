"""Listening on a port, and running the application there until it is told to stop."""

import asyncio
import os
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from ngramdb._util.outfiles import removed_at_end
from ngramdb.errors import ParameterError, option, require
from ngramdb.server.guards import is_loopback
from ngramdb.server.pools import Pools

_LONGEST_GRACE = 5.0  # seconds that a stopping server waits for a slow client
_MOMENT = 0.1


def serve(app: FastAPI, host: str, port: int, ready: Callable[[str], None]) -> None:
    """Run an application until SIGINT or SIGTERM, then let the requests under way finish.

    Args:
        app: The application that `create_app` returned.
        host, port: Where to listen. Port 0 picks a free one.
        ready: Is called with the address, once connections are accepted.

    Raises:
        ParameterError: The port is taken, or other machines could connect without a token.
    """
    with listen(host, port, getattr(app.state, "has_token", False)) as listener:
        run(app, host, listener, ready)


def listen(host: str, port: int, has_token: bool) -> socket.socket:
    """Return a socket that listens at an address, or raise `ParameterError`."""
    require(
        is_loopback(host) or has_token,
        f"other machines can reach {option('host', host)}, so it needs a token; set NGRAMDB_TOKEN",
    )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        host.encode("idna")  # `bind` would raise TypeError for a name that can't be one
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, UnicodeError) as error:
        raise ParameterError(
            f"can't listen on {host}, port {port}: {error}; choose another {option('port')} or "
            f"{option('host')}"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def run(app: FastAPI, host: str, listener: socket.socket, ready: Callable[[str], None]) -> None:
    """Do the work of `serve`, on a socket that listens already."""
    ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    _Server(app).run([listener])


class _Server(uvicorn.Server):
    """A server that, when it stops, waits for its own work but not for stalled clients.

    uvicorn's own limit on a shutdown would also cut off a write.
    """

    def __init__(self, app: FastAPI) -> None:
        super().__init__(uvicorn.Config(app, log_level="warning", ws="none"))
        self._pools: Pools | None = getattr(app.state, "pools", None)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        hanging_up = asyncio.create_task(self._hang_up())
        await super().shutdown(sockets)
        hanging_up.cancel()

    async def _hang_up(self) -> None:
        """Close the connections left open once clients have had time, and the work is done."""
        if not (pools := self._pools):  # a caller's own application, with ours mounted in it
            return
        pools.start_closing()
        await asyncio.sleep(min(pools.seconds / 2, _LONGEST_GRACE))
        while pools.busy:
            await asyncio.sleep(_MOMENT)
        await asyncio.sleep(_MOMENT)  # for the last replies to be sent
        for connection in list(self.server_state.connections):
            connection.transport.abort()


@contextmanager
def address_to_open(address: str) -> Iterator[str]:
    """Lend an address that leads a browser to the page, and doesn't show any token.

    On Linux every user can read a browser's command line, so a token goes in a private file. That
    lies in the home folder, since a sandboxed browser has a /tmp of its own.
    """
    if sys.platform in ("win32", "darwin") or "#" not in address:
        yield address
        return
    folder = home if os.access(home := os.path.expanduser("~"), os.W_OK) else None
    descriptor, path = tempfile.mkstemp(".html", "ngramdb-", folder)
    with removed_at_end(path):  # even if the terminal is closed
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(f'<meta http-equiv="refresh" content="0; url={address}">')
        yield Path(path).as_uri()
