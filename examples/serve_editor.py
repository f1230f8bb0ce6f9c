"""Serve the example editor beside the API: python examples/serve_editor.py STORE [PORT]"""

import secrets
import sys
from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

import ngramdb
from ngramdb.server import create_app, serve

token, port = secrets.token_urlsafe(), int([*sys.argv, 8000][2])
with ngramdb.open(sys.argv[1]) as store:
    app = FastAPI(openapi_url=None)
    app.mount("/examples", StaticFiles(directory=Path(__file__).parent))
    app.mount("/", create_app(store, write=True, token=token, only_local=True))
    page = f"examples/editor.html#{token}"
    serve(app, "127.0.0.1", port, lambda address: print(f"Open {address}/{page}", flush=True))
