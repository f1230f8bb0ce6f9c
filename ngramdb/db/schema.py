"""What queries and writes need to know of the schema, without importing SQLAlchemy.

`tables.py` and `views.py` define the schema, and `schema.sql` is generated from them. A change
needs a migration and a new FORMAT_VERSION.
"""

import os
import sqlite3
from contextlib import closing
from functools import cache
from typing import NamedTuple

from ngramdb.settings import MAX_ORDER

APPLICATION_ID = int.from_bytes(b"NGDB")
FORMAT_VERSION = 4
SUMMARY_FOLLOWERS = 16  # a context has a summary row if it has this many followers

KINDS = ["raw", "adjusted"]  # the columns of counts, indexed by whether they are adjusted
SUMMARY = ["total", "followers", "once", "twice"]
ORDERS = range(1, MAX_ORDER + 1)

# The estimators whose constants the table `_constants` has, and how many they take at each order.
STORED_CONSTANTS = {
    "add-delta": 1,
    "interpolated": 1,
    "absolute": 1,
    "original-kneser-ney": 1,
    "kneser-ney": 3,
}


class Table(NamedTuple):
    """A table that is read in bulk. Its key is a model's id, and then the columns `keys`."""

    name: str
    keys: tuple[str, ...]
    values: tuple[str, ...]


def token_columns(n: int) -> tuple[str, ...]:
    """Return the names of the columns that hold an n-gram's token ids: t1, t2 and so on."""
    return tuple(f"t{place}" for place in range(1, n + 1))


def constant_columns(smoothing: str, order: int) -> list[list[str]]:
    """Return the columns of `_constants` that have an estimator's constants, for each order."""
    stem, places = smoothing.replace("-", "_"), range(1, STORED_CONSTANTS[smoothing] + 1)
    return [[f"{stem}_{n}_{place}" for place in places] for n in range(1, order + 1)]


_SUMMARIES = tuple(f"{kind}_{figure}" for kind in KINDS for figure in SUMMARY)

grams = {n: Table(f"_grams_{n}", token_columns(n), tuple(KINDS)) for n in ORDERS}
contexts = {n: Table(f"_contexts_{n}", token_columns(n - 1), _SUMMARIES) for n in ORDERS}
counts_of_counts = Table("_counts_of_counts", ("n", "adjusted", "count"), ("ngrams",))
arpa = {n: Table(f"_arpa_{n}", token_columns(n), ("prob", "backoff")) for n in ORDERS}
imports = Table("_imports", (), ("max_order", "ngrams", "checksum"))


def table_definitions() -> list[str]:
    """Return the statements that create the tables and their indexes."""
    return [sql for sql in _statements() if not sql.startswith("CREATE VIEW")]


def view_definitions(order: int) -> dict[str, str]:
    """Return the statement that creates each view of a store of some order, by the view's name."""
    too_long = {f"smoothed_{n}" for n in ORDERS if n > order}
    views = ((sql.split(" ", 3)[2], sql) for sql in _statements() if sql.startswith("CREATE VIEW"))
    return {name: sql for name, sql in views if name not in too_long}


def altered_tables(driver: sqlite3.Connection) -> list[str]:
    """Return the names of a store's tables that are missing, or have other columns or keys."""
    columns = "SELECT lower(name), pk FROM pragma_table_info(?)"
    with closing(sqlite3.connect(":memory:")) as sound:
        sound.executescript(";".join(table_definitions()))
        names = sound.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return [
            name[0]
            for name in names
            if driver.execute(columns, name).fetchall() != sound.execute(columns, name).fetchall()
        ]


@cache
def _statements() -> list[str]:
    with open(os.path.join(os.path.dirname(__file__), "schema.sql"), encoding="utf-8") as file:
        return [line.rstrip(";\n") for line in file if line.startswith("CREATE")]
