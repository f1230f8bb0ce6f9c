"""The command that shares a model over HTTP."""

import os
import signal
import sys
import threading
from contextlib import ExitStack
from typing import Any

import ngramdb
from ngramdb._util.arguments import extra
from ngramdb.cli import options
from ngramdb.cli.command import Arguments, command, flag, option
from ngramdb.cli.options import open_store_or_file


@command
@options.store_argument
@option(
    "--host",
    "Listen on this address. One that other machines can reach needs NGRAMDB_TOKEN.",
    default="127.0.0.1",
)
@option("--port", "Listen on this port, or on any free one if it is 0.", default=8000)
@flag("--write", "Let clients that have the token add and remove text.")
@flag("--open", "Open the page in a browser.", name="browse")
@option("--max-body SIZE", "Refuse a request that is longer than this.", default="10M")
@option("--max-file SIZE", "Refuse an upload or a download that is larger than this.", default="1G")
@option("--max-rows", "Refuse to send a reply with more results than this.", default=10_000)
@option("--timeout", "Stop a query after this many seconds.", default=10.0)
@options.model_file_settings
def serve(
    store: str, host: str, port: int, write: bool, browse: bool, settings: Arguments, **limits: Any
) -> None:
    """Serve a JSON API and a web page for a store or model file.

    If NGRAMDB_TOKEN is set, every request to the API must carry it as a bearer
    token. Otherwise --write makes a token, and prints an address that holds it.
    With --write, a store that doesn't exist is created, with any --tokenizer and
    --lowercase given.

    \b
    Example:
      ngramdb serve news.db --open
      ngramdb serve new.db --write --open
    """
    for module in "fastapi", "uvicorn", "python_multipart":
        extra(module, "serve", "serve")
    import secrets
    import webbrowser

    from ngramdb.server import create_app, guards, running

    given = os.environ.get("NGRAMDB_TOKEN")
    made = secrets.token_urlsafe(24) if write and not given else None

    def ready(address: str) -> None:
        if made:  # a browser sends a fragment to no server, and in no Referer
            address += f"/#token={made}"
        print(f"Serving on {address}", flush=True)
        if browse:  # on a thread, since some browsers keep the caller waiting
            shown = stack.enter_context(running.address_to_open(address))
            threading.Thread(target=webbrowser.open, args=[shown], daemon=True).start()

    # uvicorn raises SIGTERM again once it has stopped. Exit normally then, to close the store.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    guards.Limits.of(**limits)  # whatever can be refused comes before a store is created
    with running.listen(host, port, bool(given)) as listener, ExitStack() as stack:
        if write and not os.path.exists(store):
            ngramdb.create(store, **settings).close()
        with open_store_or_file(store, settings) as served:
            app = create_app(
                served, write=write, token=given or made, only_local=not given, **limits
            )
            running.run(app, host, listener, ready)
