"""The command that shares a model over HTTP."""

import os
import signal
import sys
import threading
import webbrowser
from contextlib import ExitStack
from typing import Any

import click

import ngramdb
from ngramdb._util.extras import extra
from ngramdb.cli import options
from ngramdb.cli.options import Arguments

commands = click.Group()


@commands.command()
@options.store
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs a token.")
@click.option("--port", default=8000, show_default=True, help="0 picks a free one.")
@click.option("--write", is_flag=True, help="Allow add and remove. It needs a token.")
@click.option("--open", "browse", is_flag=True, help="Open the page in a browser.")
@click.option("--max-body", metavar="SIZE", default="10M", show_default=True, help="Of a request.")
@click.option("--max-rows", default=10_000, show_default=True, help="Of a reply.")
@click.option("--timeout", default=10.0, show_default=True, help="Seconds for a query.")
@options.file_settings
def serve(store: str, host: str, port: int, browse: bool, settings: Arguments, **how: Any) -> None:
    """Offer a JSON API, and a page to explore.

    If NGRAMDB_TOKEN is set, every request to the API must bear it. With --write,
    a store that doesn't exist is created.

    \b
    Example:
      ngramdb serve news.db --open
    """
    for module in "fastapi", "uvicorn":
        extra(module, "serve", "serve")
    from ngramdb import server

    def ready(address: str) -> None:
        print(f"Serving on {address}", flush=True)
        if browse:  # some browsers keep the caller waiting
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    # The server passes the signal on once it has stopped, and the store is still to be closed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    token = os.environ.get("NGRAMDB_TOKEN")
    with ExitStack() as stack:
        served: ngramdb.Store | ngramdb.Model
        if how["write"] and token and not os.path.exists(store):
            served = stack.enter_context(ngramdb.create(store, **settings))
        elif ngramdb.is_model_file(store):
            served = ngramdb.load(store, **settings)
        else:
            served = stack.enter_context(options.open_store(store, settings))
        server.serve(server.create_app(served, token=token, **how), host, port, ready)
