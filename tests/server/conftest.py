"""Fixtures that run the real server on a free local port."""

import http.client
import json
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from helpers import COMMAND
from playwright.sync_api import expect, sync_playwright

import ngramdb

PETS = ["the cat sat on the mat", "the dog sat on the rug", "the cat chased the dog"] * 40
MARKUP = "<script>alert(1)</script> =1+1 <img/src=x>"
PATIENCE_MS = 60_000


class Server:
    """A process of `ngramdb serve` on a free port, and a client for it."""

    def __init__(self, *arguments, token=None, port=0):
        self.process = subprocess.Popen(
            [*COMMAND, "serve", *map(str, arguments), "--port", str(port)],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"NGRAMDB_TOKEN": token or ""},
        )
        self.address = self.process.stdout.readline().split()[-1]
        self.url, _, made = self.address.partition("/#token=")
        self.token, self.port = token or made, int(self.url.rpartition(":")[2])

    def request(self, path, body=None, **headers):
        """Send a POST, or a GET if there is no body, and return the status and the parsed reply."""
        usual = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"))
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, usual | headers)
        with connection.getresponse() as reply:
            return reply.status, json.load(reply)

    def results(self, route, **body):
        """Call a route that must succeed, and return its results."""
        status, reply = self.request(f"/api/{route}", body)
        assert status == 200, reply
        return reply["results"]

    def upload(self, files, headers=(), **options):
        """Upload pairs of a name and its content, and return the status and the parsed reply."""
        parts = [("file", (name, content)) for name, content in files]
        sent = httpx.Request("POST", "/", data=options, files=parts)
        headers = dict(headers, **{"Content-Type": sent.headers["content-type"]})
        return self.request("/api/ingest", sent.read(), **headers)

    def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
            self.process.communicate()


class Proxy(ThreadingHTTPServer):
    """A proxy in front of a `Server`, which mistreats the next write that is no dry run.

    `fault` is called with a function that passes the write on and returns its reply. It returns the
    reply for the browser, or None to hang up. `seen` has the line and headers of every request.
    """

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.fault, self.seen, self.writes = server.port, None, [], 0
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, *_):
        """Say nothing when either side has gone, as tests make them."""


class _Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy, fault = self.server, None
        proxy.seen.append((self.requestline, dict(self.headers)))
        if self.path in ("/api/add", "/api/ingest", "/api/remove") and b"dry_run" not in body:
            fault, proxy.fault, proxy.writes = proxy.fault, None, proxy.writes + 1

        def forward():
            connection = http.client.HTTPConnection("127.0.0.1", proxy.target)
            connection.request(self.command, self.path, body, dict(self.headers))
            with connection.getresponse() as reply:
                found = reply.status, reply.getheaders(), reply.read()
            connection.close()
            return found

        if reply := fault(forward) if fault else forward():
            self.send_response_only(reply[0])
            for header in reply[1]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply[2])

    do_GET = do_POST


@pytest.fixture
def proxied():
    """Yield a function that starts a `Proxy` of a server, and stop them after the test."""
    proxies = []
    yield lambda server: proxies.append(Proxy(server)) or proxies[-1]
    for proxy in proxies:
        proxy.shutdown()
        proxy.server_close()


@pytest.fixture
def serve():
    """Yield a function that starts a `Server`, and stop all such servers after the test."""
    servers = []

    def start(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def topics(tmp_path_factory):
    """Return the path of a store with the models `pets` and `news`, whose text includes markup."""
    path = tmp_path_factory.mktemp("served") / "topics.db"
    with ngramdb.create(path, tokenizer="whitespace") as store:
        store.add(PETS, model="pets", name="pets.txt")
        store.add(
            ["the bank raised its rates"] * 9 + [f"see {MARKUP}"], model="news", name="<b>n</b>"
        )
    return path


@pytest.fixture(scope="session")
def reader(topics):
    """Yield one read-only server of the `topics` store, which all tests share."""
    server = Server(topics)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Yield a new tab, and fail the test if a script throws or calls another host."""
    page = browser.new_page()
    page.set_default_timeout(PATIENCE_MS)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or errors.append(sent.url))
    yield page
    page.close()
    assert errors == []


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """Yield a server of a cased store whose documents have fields, in several scripts."""
    path = tmp_path_factory.mktemp("served") / "library.db"
    with ngramdb.create(path) as store:
        texts = [
            f"Before {n}.\nWord{n:03} saw the “old  sea” w{119 - n:03}.\nAfter." for n in range(120)
        ]
        store.add(
            texts,
            name="a-very-long-name-" * 5 + ".txt",
            fields=[{"year": 1900 + n % 3} for n in range(120)],
        )
        store.add(
            [
                "BBC قالت إن الحق في التعليم",
                "قال the sky is Blue now",
                "Mr. Darcy left.",
                "قال الرجل إن البحر واسع جدا",
                *["中国很大。", "an e-mail came"] * 6,
            ],
            name="more",
        )
        store.add(
            [
                "I don't know.",
                "सरकार ने कहा।",
                "He came 4th today.",
                "Tony Blair spoke.",
                "A well-known fact.",
            ]
            * 9
        )
    server = Server(path)
    yield server
    server.stop()
