"""A JSON API and a web page for one store or model file. It needs the `serve` extra."""

from ngramdb.server.app import create_app
from ngramdb.server.running import serve

__all__ = ["create_app", "serve"]
