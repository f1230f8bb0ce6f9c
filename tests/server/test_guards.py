"""Tests of who may send the server a request, how large it may be, and how long it may run."""

import json
import os
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import pytest
from fastapi import FastAPI, Response
from helpers import cli, posix_only, until

import ngramdb
from ngramdb.server import create_app
from ngramdb.server.pools import Pools
from ngramdb.server.routes import ROUTES, Pool

ENDLESS_NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


def test_the_token(serve, topics):
    server = serve(topics, token="secret")
    for given in "", "Bearer wrong", "Basic secret", "Bearer sécret":
        assert server.request("/api/info", Authorization=given)[0] == 401
        assert server.request("/api/sources", {}, Authorization=given)[0] == 401
    assert server.request("/api/info", Host="models.example")[0] == 200
    assert server.request("/openapi.json", Authorization="")[0] == 200


def status_of(app, method, path, root_path="", token=None):
    """Call an application as an ASGI server would, and return the status and if it read a body."""
    sent, read = [], []

    async def receive():
        read.append(True)
        return {"type": "http.request", "body": b"{}"}

    async def send(message):
        sent.append(message)

    headers = [(b"content-type", b"application/json")]
    headers += [(b"authorization", b"Bearer " + token)] if token else []
    scope = {"type": "http", "method": method, "path": path, "root_path": root_path}
    anyio.run(app, scope | {"headers": headers, "query_string": b""}, receive, send)
    return sent[0]["status"], bool(read)


@pytest.mark.parametrize(
    ("root_path", "prefix"), [("/", ""), ("/a", ""), ("/ap", ""), ("/a", "/a"), ("/api", "/api")]
)
@pytest.mark.parametrize("write", [False, True])
def test_the_token_is_needed_behind_a_proxy(store, root_path, prefix, write):
    app = create_app(store, token="secret", write=write)
    app.post("/api/later")(lambda: "a caller's own route")
    for name in "info", "ingest", *ROUTES, "later", "nothing":
        method = "GET" if name == "info" else "POST"
        assert status_of(app, method, f"{prefix}/api/{name}", root_path) == (401, False)
    assert status_of(app, "POST", f"{prefix}/api/sources", root_path, b"secret") == (200, True)
    assert status_of(app, "GET", f"{prefix}/openapi.json", root_path)[0] == 200


def test_the_token_is_needed_inside_another_application(store):
    app, outer = create_app(store, token="secret"), FastAPI()
    outer.mount("/lm", app)
    outer.router.routes.extend(app.routes)  # which leaves the middleware behind
    for path in "/lm/api/sources", "/api/sources":
        for root_path in "", "/", "/a":
            assert status_of(outer, "POST", path, root_path) in [(401, False), (404, False)]
        assert status_of(outer, "POST", path) == (401, False)
        assert status_of(outer, "POST", path, token=b"secret") == (200, True)


def test_a_refused_server_creates_no_store(monkeypatch):
    monkeypatch.setenv("NGRAMDB_TOKEN", "secret")
    monkeypatch.setattr("signal.signal", lambda *_: None)  # or the handler would outlive the test
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for option, value, cause in [
            ("--max-rows", 0, "--max-rows"),
            ("--max-body", "lots", "--max-body"),
            ("--max-file", "0", "--max-file"),
            ("--timeout", "nan", "--timeout"),
            ("--port", taken.getsockname()[1], "can't listen"),
            ("--port", 70_000, "can't listen"),
            ("--host", "é..b", "can't listen"),
            ("--tokenizer", "spm:missing", "missing"),
        ]:
            port = [] if option == "--port" else ["--port", 0]
            assert cause in cli("serve", "new.db", "--write", *port, option, value, code=1)
            assert os.listdir() == []


@pytest.mark.parametrize("write", [[], ["--write"]])
def test_other_machines_need_a_token_that_was_given(topics, write, monkeypatch):
    monkeypatch.setenv("NGRAMDB_TOKEN", "")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert "NGRAMDB_TOKEN" in cli("serve", topics, "--host", "0.0.0.0", *write, code=1)


@pytest.mark.parametrize("write", [False, True])
def test_host_and_origin_hold_without_a_token_and_with_one_that_was_made(reader, serve, write):
    server = serve("new.db", "--write") if write else reader
    assert server.request("/api/sources", {}, Origin=server.url)[0] == 200
    assert server.request("/api/sources", {}, Authorization="")[0] == (401 if write else 200)
    assert len(server.token) == 32 * write
    for path, body in ("/api/sources", {}), ("/api/ingest", {}), ("/", None):
        for name in "models.example", "127.0.0.1.example", "[":
            assert server.request(path, body, Host=name)[0] == 403
        for origin in "http://models.example", "null", "http://127.0.0.1:1":
            assert server.request(path, body, Origin=origin)[0] == 403


def test_read_only(reader):
    for route in "add", "ingest", "remove":
        status, reply = reader.request(f"/api/{route}", {"texts": ["a"]})
        assert status == 403 and "--write" in reply["error"]


def test_size_and_rows(serve, topics):
    server = serve(topics, "--max-body", "1K", "--max-rows", 5)
    assert server.request("/api/classify", {"texts": ["a" * 2000]})[0] == 413
    assert server.request("/api/classify", iter([b" " * 2000]))[0] == 413  # no Content-Length
    assert len(server.results("sql", query=ENDLESS_NUMBERS + "SELECT i FROM n LIMIT 5")) == 5
    assert server.request("/api/sql", {"query": ENDLESS_NUMBERS + "SELECT i FROM n"})[0] == 413
    assert server.request("/api/overlap", {"texts": ["a"] * 6 + [None]})[0] == 413
    assert len(server.results("overlap", texts=["a"] * 5)) == 5
    assert server.results("overlap", texts=["a"], n=13)
    assert server.request("/api/generate", {"n": 6, "model": "pets"})[0] == 413


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("sql", {"query": ENDLESS_NUMBERS + "SELECT count(*) FROM n"}),
        ("sql", {"query": f"SELECT '{'a' * 90}!' REGEXP '^(a|aa)+$'"}),
        ("generate", {"model": "pets", "min_tokens": 10**9, "max_tokens": 10**9}),
    ],
)
def test_a_runaway_is_stopped_while_others_are_answered(serve, topics, route, body):
    server = serve(topics, "--timeout", 2)
    assert server.results("count", ngram="cat", model="pets")
    with ThreadPoolExecutor() as threads:
        runaway = threads.submit(server.request, f"/api/{route}", body)
        answered = 0
        while not runaway.done():
            answered += len(server.results("count", ngram="cat", model="pets"))
    status, reply = runaway.result()
    assert status == 503 and "2 seconds" in reply["error"]
    assert answered > 3


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_removal_has_the_time_limit_while_it_chooses(serve, store, dry_run):
    server = serve("s.db", "--write", "--timeout", 0.5, token="secret")
    endless = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) SELECT max(x) FROM c"
    status, reply = server.request("/api/remove", {"where": f"({endless})", "dry_run": dry_run})
    assert status == 503 and "0.5 seconds" in reply["error"]
    assert server.results("add", texts=["writes go on"]) and len(store.documents()) == 5


def test_the_time_limit_stops_a_count_of_every_smoothed_ngram(serve, store):
    store.add([f"w{n}" for n in range(3000)])
    server = serve("s.db", "--timeout", 0.2)
    status, reply = server.request("/api/sql", {"query": "SELECT count(*) FROM smoothed_3"})
    assert status == 503 and "0.2 seconds" in reply["error"]


def test_a_huge_prompt_is_refused_or_stopped(serve, topics):
    server = serve(topics, "--timeout", 0.2)
    body = {"model": "pets", "prompt": "cat " * 250_000}
    assert server.request("/api/generate", body | {"n": 10_000})[0] == 413
    status, reply = server.request("/api/generate", body | {"n": 100})
    assert status == 503 and "0.2 seconds" in reply["error"]


@pytest.mark.parametrize(
    ("route", "key", "value"),
    [
        ("predict", "context", "a " * 500_001),
        ("predict", "context", ["a"] * 100_001),
        ("predict", "prefix", "a" * 1_000_001),
        ("generate", "prompt", "a " * 500_001),
        ("count", "ngram", "a " * 500_001),
        ("top", "after", "a " * 500_001),
        ("top", "lambdas", [0] * 100_001),
        ("collocations", "word", "a " * 500_001),
    ],
    ids=lambda each: str(each)[:12],
)
def test_a_huge_value_is_refused(reader, route, key, value):
    status, reply = reader.request(f"/api/{route}", {key: value, "model": "pets"})
    assert status == 413 and f'"{key}" may have at most' in reply["error"]


def test_a_query_that_cannot_be_stopped_is_answered_but_keeps_its_thread():
    pools, released, begun = Pools(0.2), threading.Event(), []

    def stuck():
        begun.append(True)
        released.wait()
        return Response()

    async def ask():
        return (await pools.run(Pool.QUICK, stuck, None)).status_code

    async def ask_often():
        while len(begun) < 4:
            assert await ask() == 503
        assert await ask() == 503 and len(begun) == 4
        released.set()
        while await ask() != 200:
            pass

    try:
        anyio.run(ask_often)
    finally:
        released.set()


@posix_only
def test_stalled_clients_do_not_keep_the_server_from_stopping(serve, topics):
    server = serve(topics, "--timeout", 2)
    address = "127.0.0.1", int(server.url.rpartition(":")[2])
    head = b"POST /api/sql HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    body = json.dumps({"query": ENDLESS_NUMBERS + "SELECT hex(zeroblob(1e6)) FROM n LIMIT 8"})
    request = head + f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
    with socket.create_connection(address) as silent, socket.create_connection(address) as deaf:
        silent.sendall(request[:-10])
        deaf.sendall(request)
        assert deaf.recv(12) == b"HTTP/1.1 200"
        server.process.terminate()
        try:
            assert server.process.wait(60) == 0
        finally:
            server.process.kill()


@posix_only
def test_sigterm_lets_a_write_finish(serve, store):
    def is_being_written():
        with closing(sqlite3.connect("s.db", timeout=0)) as other:
            try:
                other.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False

    server = serve("s.db", "--write", "--timeout", 0.1, token="secret")
    texts = [f"w{n} x{n % 977} y{n % 89}" for n in range(150_000)]
    with ThreadPoolExecutor() as threads:
        adding = threads.submit(server.results, "add", texts=texts)
        until(lambda: adding.done() or is_being_written())
        server.process.terminate()
    assert adding.result()[0]["sentences"] == 150_000
    assert server.process.wait() == 0
    assert ngramdb.open("s.db").model().count("w149999") == 1
