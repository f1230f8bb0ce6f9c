"""The views as DuckDB, pandas and Datasette see them, in new and in upgraded stores."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib import resources

import pandas
import pytest
from helpers import ARPA, ROOT, plain_sql, write

import ngramdb


@pytest.fixture(params=["new", "format-1", "format-2"])
def views(request):
    """Write `s.db` with counted and imported models, and return each view's sorted rows."""
    if request.param == "new":
        store = ngramdb.create("s.db", order=10)
    else:
        shutil.copyfile(ROOT / f"tests/fixtures/{request.param}.db", "s.db")
        ngramdb.upgrade("s.db")
        store = ngramdb.open("s.db")
    with store:
        store.add([f"the w{n} a b c d e f g h é" for n in range(20)], model="more")
        store.import_arpa(write("lm.arpa", ARPA.replace("-0.30103\n", "0.25\n")), model="lm")
        assert store.check().ok
        names = [name for (name,) in store.sql("SELECT name FROM sqlite_master WHERE type='view'")]
        names = [name for name in names if not name.startswith("smoothed_")]  # which never end
        rows = {name: sorted(map(tuple, store.sql(f"SELECT * FROM {name}"))) for name in names}
    assert len(rows) == 35 and rows["probabilities_2"] and rows["arpa_2"]
    return rows


def test_duckdb_gives_the_same_rows_and_types(views):
    duckdb = pytest.importorskip("duckdb")
    # DuckDB would download its extension, which it checks by its signature wherever it is from.
    extensions = resources.files(pytest.importorskip("duckdb_extension_sqlite_scanner"))
    extension = extensions / f"extensions/v{duckdb.__version__}/sqlite_scanner.duckdb_extension"
    with duckdb.connect() as connection:
        connection.load_extension(str(extension))
        connection.execute("ATTACH 's.db' AS store (TYPE sqlite, READ_ONLY); USE store")
        assert connection.sql("SHOW ALL TABLES").fetchall()
        assert {"smoothed_1", *views} <= {
            name for (name,) in connection.sql("SHOW TABLES").fetchall()
        }
        for name, rows in views.items():
            found = connection.sql(f"SELECT * FROM {name}")
            assert sorted(found.fetchall()) == rows, name
            assert set(map(str, found.types)) <= {"VARCHAR", "BIGINT", "DOUBLE"}, name


def test_pandas_gives_the_same_rows(views):
    with closing(sqlite3.connect("file:s.db?mode=ro", uri=True)) as connection:
        for name, rows in views.items():
            frame = pandas.read_sql(f"SELECT * FROM {name}", connection)
            frame = frame.astype(object).where(frame.notna(), None)
            assert sorted(frame.itertuples(index=False, name=None)) == rows, name


def test_leading_tokens_use_an_index(views):
    for name in views.keys() - {"models", "sources", "documents", "log", "vocabulary"}:
        n = int(name.rpartition("_")[2])
        for model in "", "model = 'default' AND":
            for given in {1, max(n - 1, 1), n}:
                tokens = " AND ".join(f"w{i} = 'the'" for i in range(1, given + 1))
                query = f"EXPLAIN QUERY PLAN SELECT * FROM {name} WHERE {model} {tokens}"
                plan = [row[-1] for row in plain_sql("s.db", query)]
                key = " AND ".join(["model=?", *(f"t{i}=?" for i in range(1, given + 1))])
                assert f"SEARCH g USING PRIMARY KEY ({key})" in plan
                assert all(step.startswith("SCAN m") for step in plan if step.startswith("SCAN"))


def test_the_manuals_way_to_start_datasette_hides_the_private_tables(store):
    store.backup("words.db")
    manual = (ROOT / "docs/sql.md").read_text("utf-8")
    settings, name, command = re.search(r"echo '(.*)' > (\S+)\n(datasette .*)", manual).groups()
    write(name, settings)
    page = subprocess.check_output([sys.executable, "-m", *command.split(), "--get", "/words.json"])
    listed = json.loads(page)
    assert len(listed["views"]) == 38
    assert {table["hidden"] for table in listed["tables"]} == {True}
