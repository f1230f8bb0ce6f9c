"""Tests of who may send the server a request, how large it may be, and how long it may run."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from helpers import run, until

import ngramdb

ENDLESS_NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


def test_the_token(serve, topics):
    server = serve(topics, token="secret")
    for given in "", "Bearer wrong", "Basic secret", "Bearer sécret":
        assert server.request("/api/info", Authorization=given)[0] == 401
        assert server.request("/api/sources", {}, Authorization=given)[0] == 401
    assert server.request("/api/info", Host="models.example")[0] == 200
    assert server.request("/openapi.json", Authorization="")[0] == 200


@pytest.mark.parametrize("option", [["--write"], ["--host", "0.0.0.0"]])
def test_what_will_not_start_without_a_token(topics, option):
    result = run("serve", topics, *option, code=1, env=os.environ | {"NGRAMDB_TOKEN": ""})
    assert b"NGRAMDB_TOKEN" in result.stderr


def test_host_and_origin(reader):
    assert reader.request("/api/sources", {}, Origin=reader.url)[0] == 200
    for name in "models.example", "127.0.0.1.example", "[":
        assert reader.request("/api/sources", {}, Host=name)[0] == 403
    for origin in "http://models.example", "null", "http://127.0.0.1:1":
        assert reader.request("/api/sources", {}, Origin=origin)[0] == 403


def test_read_only(reader):
    for route in "add", "remove":
        status, reply = reader.request(f"/api/{route}", {"texts": ["a"]})
        assert status == 403 and "--write" in reply["error"]


def test_size_and_rows(serve, topics):
    server = serve(topics, "--max-body", "1K", "--max-rows", 5)
    assert server.request("/api/classify", {"texts": ["a" * 2000]})[0] == 413
    assert server.request("/api/classify", iter([b" " * 2000]))[0] == 413  # no Content-Length
    assert len(server.results("sql", query=ENDLESS_NUMBERS + "SELECT i FROM n LIMIT 5")) == 5
    assert server.request("/api/sql", {"query": ENDLESS_NUMBERS + "SELECT i FROM n"})[0] == 413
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


def test_sigterm_lets_a_write_finish(serve, store):
    def is_being_written():
        with closing(sqlite3.connect("s.db", timeout=0)) as other:
            try:
                other.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False

    server = serve("s.db", "--write", token="secret")
    texts = [f"w{n} x{n % 977} y{n % 89}" for n in range(150_000)]
    with ThreadPoolExecutor() as threads:
        adding = threads.submit(server.results, "add", texts=texts)
        until(lambda: adding.done() or is_being_written())
        server.process.terminate()
    assert adding.result()[0]["sentences"] == 150_000
    assert server.process.wait() == 0
    assert ngramdb.open("s.db").model().count("w149999") == 1
