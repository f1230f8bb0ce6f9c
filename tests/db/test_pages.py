"""Tables that were written as whole pages, compared with those that SQLite writes itself."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import counts, new_path, plain_sql
from hypothesis import given
from hypothesis import strategies as st

import ngramdb
from ngramdb.db.pages import PageWriter

TABLE = "CREATE TABLE {} (a INT, b INT, c INT, PRIMARY KEY (a, b)) STRICT, WITHOUT ROWID"


def written(rows, batch, page_size=512, filler=0):
    """Return the path of a database whose tables `t` and `u` were both given some rows as pages."""
    path = new_path()
    with closing(sqlite3.connect(path, isolation_level=None)) as driver:
        driver.executescript(
            f"PRAGMA page_size = {page_size}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; "
            f"{TABLE.format('t')}; {TABLE.format('u')}; CREATE TABLE filler (data)"
        )
        driver.executemany("INSERT INTO filler VALUES (zeroblob(?))", [[1_000_000]] * filler)
        with open(path, "r+b") as file:
            pages = PageWriter(driver, file)
            for start in range(0, len(rows), batch):
                for table in "tu":
                    pages.append(table, list(rows[start : start + batch].T))
            pages.finish()
        # The connection that was open all along must see them, and be able to go on.
        driver.execute("INSERT INTO u VALUES (-1, 0, 0)")
    return path


def random_rows(size, seed):
    chance = np.random.default_rng(seed)
    rows = chance.integers(0, 1 << 62, (size, 3)) >> chance.integers(0, 63, (size, 3))
    return rows[np.unique(rows[:, :2], axis=0, return_index=True)[1]]


def require_equal(path, rows):
    assert plain_sql(path, "PRAGMA integrity_check") == [("ok",)]
    assert plain_sql(path, "SELECT * FROM t") == list(map(tuple, rows.tolist()))
    assert plain_sql(path, "SELECT count(*) FROM t JOIN u USING (a, b, c)") == [(len(rows),)]


@given(st.integers(0, 60) | st.integers(0, 900), st.integers(1, 1000), st.integers(0, 99))
def test_any_rows_come_back(size, batch, seed):
    require_equal(written(rows := random_rows(size, seed), batch), rows)


def test_a_tree_of_five_levels():
    rows = random_rows(200_000, 0)
    path = written(rows, 50_000)
    require_equal(path, rows)
    data, levels = path.read_bytes(), 1
    page = (plain_sql(path, "SELECT rootpage FROM sqlite_master")[0][0] - 1) * 512
    while data[page] == 2:  # an interior page, whose last child's number is at byte 8
        page, levels = (int.from_bytes(data[page + 8 : page + 12]) - 1) * 512, levels + 1
    assert levels == 5


def test_the_page_that_sqlite_keeps_for_its_locks_is_passed_over():
    rows = random_rows(100_000, 1)
    path = written(rows, 50_000, page_size=4096, filler=1071)
    try:
        with open(path, "rb") as file:
            file.seek((1 << 30) - 4096)
            pages = [file.read(4096) for _ in range(3)]
        assert [page[0] for page in pages] == [10, 0, 10]  # leaves lie on either side of it
        require_equal(path, rows)
    finally:
        path.unlink()


@pytest.mark.parametrize("order", [1, 3, 10])
def test_a_new_store_equals_one_that_sqlite_filled_and_can_be_changed(treebank, order, monkeypatch):
    finished, finish = [], PageWriter.finish
    monkeypatch.setattr(PageWriter, "finish", lambda self: finished.append(finish(self)))
    records = [
        ngramdb.Record(text, "", 0, "ab"[n % 2])
        for n, text in enumerate(treebank["train"][: 12_000 // order**2 + 500])
    ]
    monkeypatch.setattr("ngramdb.db.apply._WORTH_A_THREAD", 100)
    stores = ngramdb.open_or_create("pages.db", order=order), ngramdb.create("sql.db", order=order)
    for store in stores:
        store.add(records, name="text")
    assert len(finished) == 1
    for table in [f"_{kind}_{n}" for kind in ("grams", "contexts") for n in range(1, order + 1)]:
        assert len({str(plain_sql(each.path, f"SELECT * FROM {table}")) for each in stores}) == 1
    for store in stores:
        store.add(treebank["valid"][:50], model="a")
        store.remove("text", model="b")
    stores[0].compact()
    assert counts(stores[0]) == counts(stores[1]) and stores[0].check().ok
