"""Tests of the public views and of the `sql` command."""

import csv
import io
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys

import pandas
import pytest
from helpers import COMMAND, ROOT, cli, cli_json, counts, plain_sql, posix_only
from pytest import approx

import ngramdb

AFTER_THE = "SELECT w2, count, mle FROM probabilities_2 WHERE w1 = 'the'"


def test_the_sqlite3_shell_reads_the_views(store):
    if not shutil.which("sqlite3"):
        pytest.skip("the sqlite3 shell is not installed")
    lines = subprocess.check_output(["sqlite3", "s.db", AFTER_THE], text=True).split()
    assert sorted(line[:11] for line in lines) == ["cat|2|0.666", "dog|1|0.333"]


def test_the_views_agree_with_the_estimators(store):
    store.add([f"the w{n}" for n in range(20)])
    mle, laplace = store.model(smoothing="mle"), store.model(smoothing="laplace")
    for n in 1, 2, 3:
        for _, *context, word, count, total, p_mle, p_laplace in store.sql(
            f"SELECT * FROM probabilities_{n}"
        ):
            assert [p_mle, p_laplace] == approx(
                [mle.prob(word, context), laplace.prob(word, context)]
            )
            assert p_mle == count / total
    assert list(store.sql("SELECT * FROM models")) == [("default", 24, 24, 77, 29)]
    assert list(store.sql("SELECT sum(count) FROM ngrams_1")) == [(77,)]
    columns = "model name sha256 documents sentences words added_at"
    assert " ".join(store.sql("SELECT * FROM sources").columns) == columns


def test_functions_take_the_commands_estimator(store):
    query = "SELECT prob('cat', 'the') AS p, score('the cat sat') AS s, prob(NULL, '') AS n"
    assert cli_json("sql", "s.db", query, "-s", "mle") == [
        {"p": 2 / 3, "s": approx(-0.60206), "n": None}
    ]
    assert "not one" in cli("sql", "s.db", "SELECT prob('two words', '')", code=1)
    assert list(store.sql("SELECT value FROM json_each(?)", ["[1]"])) == [(1,)]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM _grams_1",
        "WITH x AS (SELECT 1) INSERT INTO _tokens VALUES (99, 'x')",
        "UPDATE sqlite_master SET sql = ''",
        "CREATE TEMP TABLE t (x)",
        "ATTACH 'new.db' AS new",
        "VACUUM INTO 'new.db'",
        "PRAGMA journal_mode = DELETE",
        "PRAGMA user_version = 9",
        "SELECT load_extension('x')",
        "SELECT 1; DELETE FROM _grams_1",
        "COMMIT",
        "SELEKT",
    ],
)
def test_sql_only_reads(store, query):
    before = counts(store), os.listdir()
    with pytest.raises(ngramdb.QueryError):
        list(store.sql(query))
    assert (counts(store), os.listdir()) == before


def test_a_query_inherits_nothing_from_the_one_before(store):
    for smoothing in "mle", "laplace":
        expected = store.model(smoothing=smoothing).prob("cat", "the")
        assert list(store.sql("SELECT prob('cat', 'the')", smoothing=smoothing)) == [(expected,)]
    with pytest.raises(ngramdb.QueryError, match="only reads"):
        store.sql("COMMIT")  # which the connection has just run itself
    store.backup("copy.db")


@posix_only
def test_ctrl_c_stops_a_runaway_query(store):
    query = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n WHERE i < 4"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-u", *COMMAND[1:], "sql", "s.db", query], **pipes
    ) as process:
        assert [process.stdout.readline() for _ in range(3)] == [b"i\n", b"1\n", b"2\n"]
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_csv_holds_no_formula(store):
    rows = list(
        csv.reader(io.StringIO(cli("sql", "s.db", "SELECT '=1+1', '@x', -2, 'a,\"b'", "--csv")))
    )
    assert rows[1] == ["'=1+1", "'@x", "-2", 'a,"b']


def test_json_keeps_columns_of_the_same_name(store):
    assert cli_json("sql", "s.db", "SELECT 1 AS a, x'ff' AS a, 1e999 AS b") == [
        {"a": 1, "a:1": "ff", "b": None}
    ]


def test_pandas_reads_the_views(store):
    frame = pandas.read_sql(AFTER_THE, sqlite3.connect("s.db"))
    assert dict(zip(frame["w2"], frame["count"], strict=True)) == {"cat": 2, "dog": 1}


def test_datasette_browses_the_views(store):
    def get(path):
        return subprocess.check_output([sys.executable, "-m", "datasette", "s.db", "--get", path])

    assert b"probabilities_2" in get("/s")
    rows = json.loads(get("/s/probabilities_2.json?w1=the&_shape=array"))
    assert {row["w2"]: row["count"] for row in rows} == {"cat": 2, "dog": 1}


def test_functions_are_sqlites_own(store):
    query = "SELECT floor(NULL), floor(7.5) / 2"
    assert list(store.sql(query)) == plain_sql(":memory:", query) == [(None, 3.5)]
    assert list(store.sql("SELECT w1 FROM ngrams_1 WHERE w1 REGEXP '^c.t'")) == [("cat",)]
    with pytest.raises(ngramdb.QueryError, match="number of arguments"):
        store.sql("SELECT prob()")


@posix_only
def test_a_signal_handlers_exception_comes_through(store):
    def ring(*_):
        raise TimeoutError("the alarm")

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(TimeoutError, match="the alarm"):
            store.sql(
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n"
            )
    finally:
        signal.signal(signal.SIGALRM, before)


def test_no_statement_has_numbered_placeholders():
    """Refuse placeholders such as ?1, which warn with a sequence on Python 3.12.0 to 3.12.3."""
    modules = list(ROOT.glob("ngramdb/db/*.py"))
    assert modules
    for module in modules:
        assert not re.search(r"\?(\d|\{)", module.read_text("utf-8")), module
