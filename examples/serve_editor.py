"""Serve the example editor beside the API: python examples/serve_editor.py STORE [PORT]"""

import secrets
import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

import ngramdb
from ngramdb.server import create_app

token, port = secrets.token_urlsafe(), int([*sys.argv, 8000][2])
with ngramdb.open(sys.argv[1]) as store:
    app = FastAPI(openapi_url=None)
    app.mount("/examples", StaticFiles(directory=Path(__file__).parent))
    app.mount("/", create_app(store, write=True, token=token))
    print(f"Open http://127.0.0.1:{port}/examples/editor.html#{token}", flush=True)
    uvicorn.run(app, port=port, log_level="warning")
