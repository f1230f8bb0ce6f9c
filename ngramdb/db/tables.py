"""The private tables in SQLAlchemy Core, and its engines for a store. See docs/format.md."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from ngramdb.db import schema
from ngramdb.settings import MAX_ORDER

Expression = sa.ColumnElement[Any]
Query = sa.Select[Any]

metadata = sa.MetaData()


def _table(name: str, *parts: sa.schema.SchemaItem, rowid: bool = True) -> sa.Table:
    return sa.Table(name, metadata, *parts, sqlite_strict=True, sqlite_with_rowid=rowid)


def _column(name: str, kind: Any = sa.Integer, **options: Any) -> sa.Column[Any]:
    """Return a column, which by default is an integer that can't be null."""
    return sa.Column(name, kind, **{"nullable": False, **options})


def _key(name: str, kind: Any = sa.Integer) -> sa.Column[Any]:
    return _column(name, kind, primary_key=True)


def _counts(table: schema.Table) -> sa.Table:
    """Define a table of integers that are never negative."""
    keys = map(_key, ["model", *table.keys])
    return _table(table.name, *keys, *map(_column, table.values), rowid=False)


settings = _table(
    "_settings",
    _column("max_order"),
    _column("tokenizer", sa.Text),
    _column("lowercase"),
    _column("vocab_sha256", sa.Text, nullable=True),
    _column("revision"),  # goes up with every commit that changes anything
    _column("token_rules", server_default=sa.text("1")),
    _column("checksum", nullable=True),
    _column("tokens_only", server_default=sa.text("0")),
)

# One row, if the tokenizer has a definition. It is packed with zlib, which has its own checksum.
tokenizer = _table(
    "_tokenizer",
    _column("data", sa.BLOB),
    _column("examples", sa.Text, nullable=True),  # how its library split some lines
    _column("library", sa.Text, nullable=True),  # that library's name and version
)

tokens = _table("_tokens", _key("id"), _column("text", sa.Text, unique=True))

models = _table(
    "_models",
    _key("id"),
    _column("name", sa.Text, unique=True),
    *map(_column, ["documents", "sentences", "tokens", "vocab_size"]),
    _column("revision"),  # the store's revision when these counts last changed
)

# What a model counts. Several sources hold the same text if it is `shared`.
texts = _table(
    "_texts",
    _key("id"),
    _column("model"),
    _column("sha256", sa.Text),
    *map(_column, ["shared", "sentences", "words"]),
    sa.Index("_texts_by_hash", "model", "sha256"),
)

chunks = _table("_chunks", _key("text"), _key("position"), _column("data", sa.BLOB))

sources = _table(
    "_sources",
    _key("name", sa.Text),
    _key("model"),
    _column("text"),
    _column("documents"),
    _column("fingerprint", sa.Text),  # of the file's bytes and the options that read it
    _column("labelling", sa.Text),  # how its model was chosen
    _column("added_at", sa.Text),
    _column("origin", sa.Text, nullable=True),  # a hash of its file's real path
    _column("id", server_default=sa.text("0")),
    _column("stand_in", server_default=sa.text("1")),  # one row is all its documents
    # How it was read, as JSON. It also has the way to its table of fields and that table's
    # delimiter, how deep it lies below the path that was given, and whether a row joined texts.
    _column("options", sa.Text, server_default="{}"),
    _column("field_kinds", sa.Text, server_default="{}"),  # the names and kinds of its fields
    _column("withheld", server_default=sa.text("0")),  # documents of its file left out
    _column("checksum", nullable=True),  # of its rows in `_documents`
    _column("is_whole", server_default=sa.text("0")),  # its file is one document, not a table
    _column("record_checksum", server_default=sa.text("0")),  # of its name, time and options
    sa.Index("_sources_by_text", "text"),
    sa.Index("_sources_by_id", "id", unique=True),
    rowid=False,
)

# The sizes, added up in order, show where a document lies in its source's tokens and wording.
documents = _table(
    "_documents",
    _key("source"),
    _key("number"),
    *map(_column, ["sentences", "words", "size", "line"]),
    _column("added_at", sa.Text),
    _column("fields", sa.Text),
    rowid=False,
)

wording = _table("_wording", _key("source"), _key("position"), _column("data", sa.BLOB))

# The hashes of the documents that were removed, and must stay out.
withheld = _table(
    "_withheld",
    *map(_key, ["text", "fields", "source", "removal"]),
    _column("is_direct"),  # 0 for each further name under which it was later left out
    sa.Index("_withheld_by_source", "source"),
    rowid=False,
)

# Some text hashes of each source that lost documents, by which a copy of it is recognised.
samples = _table(
    "_samples",
    _key("source"),  # a hash of its name
    _key("checksum"),
    _column("documents"),
    _column("texts", sa.BLOB),
)

log = _table(
    "_log",
    _key("revision"),
    _column("at", sa.Text),
    _column("user", sa.Text, nullable=True),
    _column("action", sa.Text),
    _column("note", sa.Text, nullable=True),
    *map(_column, ["added", "updated", "removed", "words_added", "words_removed"]),
    *(_column(name, nullable=True) for name in ["documents_added", "documents_removed"]),
)

log_sources = _table(
    "_log_sources",
    _key("revision"),
    _key("position"),
    _column("name", sa.Text, nullable=True),
    _column("model", sa.Text, nullable=True),
    _column("change", sa.Text),
    rowid=False,
)

parameters = _table(
    "_parameters",
    _key("model"),
    _key("smoothing", sa.Text),
    _key("n"),
    _column("json", sa.Text),
    _column("revision"),  # the model's revision when it was tuned
    _column("checksum", nullable=True),
)

# The discounts and weights behind `smoothed_n`, for each model that has counts. Those of orders
# above n are null. See `update_constants` in `models.py`.
constants = _table(
    "_constants",
    _key("model"),
    _key("n"),
    _column("stamp", sa.Text),  # of the counts and tuning from which they were worked out
    *(
        _column(name, sa.REAL, nullable=True)
        for smoothing in schema.STORED_CONSTANTS
        for names in schema.constant_columns(smoothing, MAX_ORDER)
        for name in names
    ),
    rowid=False,
)

mixtures = _table(
    "_mixtures",
    _key("name", sa.Text),
    _column("weights", sa.Text),  # by the models' names, as JSON
    _column("checksum"),
    rowid=False,
)

counts_of_counts = _counts(schema.counts_of_counts)
grams = {n: _counts(table) for n, table in schema.grams.items()}
contexts = {n: _counts(table) for n, table in schema.contexts.items()}

# A model that came from an ARPA file. It has one source, whose text has no chunks.
imports = _table(
    "_imports",
    _key("model"),
    _column("max_order"),
    _column("ngrams", sa.Text),  # how many of each order, as JSON
    _column("checksum"),
)

# See `imported.py` for how log10 values become these integers.
arpa = {n: _counts(table) for n, table in schema.arpa.items()}


def starts_with(table: sa.FromClause, key: Sequence[Expression]) -> Expression:
    """Return the condition that a table's first columns have these values."""
    return sa.and_(*(column == value for column, value in zip(table.c, key, strict=False)))


class Dialect(SQLiteDialect_pysqlite):
    """SQLite's dialect, without the `floor` and `regexp` that would replace a connection's own."""

    supports_statement_cache = True

    def on_connect(self) -> Any:
        return None


registry.register("sqlite.ngramdb", __name__, Dialect.__name__)


def engine_over(connect: Callable[..., sqlite3.Connection], pool: type[sa.Pool]) -> sa.Engine:
    """Return an engine on connections of ours, which leaves their transactions to their owner."""
    return sa.create_engine(
        "sqlite+ngramdb://", creator=connect, poolclass=pool, skip_autocommit_rollback=True
    )
