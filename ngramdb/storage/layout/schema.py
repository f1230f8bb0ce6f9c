"""The private tables and the public views. A change needs a migration and a new FORMAT_VERSION."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import sqlalchemy as sa

from ngramdb.settings import MAX_ORDER

APPLICATION_ID = int.from_bytes(b"NGDB")
FORMAT_VERSION = 3
OLDEST_FORMAT = 1  # stores from this format on are read and written without an upgrade
SUMMARY_FOLLOWERS = 16  # a context has a summary row if it has this many followers

metadata = sa.MetaData()


def _column(name: str, kind: Any = sa.INTEGER, since: int = 1, **options: Any) -> sa.Column[Any]:
    """Define a column, by default a non-null integer. `since` is the first format that has it."""
    options = {"nullable": False, "autoincrement": False, **options}
    return sa.Column(name, kind, info={"since": since}, **options)


def _table(name: str, *parts: Any, rowid: bool = True, since: int = 1) -> sa.Table:
    """Define a STRICT table. `since` is the first format that has it."""
    options: dict[str, Any] = {"sqlite_strict": True, "sqlite_with_rowid": rowid}
    return sa.Table(name, metadata, *parts, info={"since": since}, **options)


def _counts_table(name: str, keys: list[str], values: list[str], since: int = 1) -> sa.Table:
    """Define a table of integers that are never negative, keyed by a model and then by `keys`."""
    key_columns = [_column(key, primary_key=True) for key in ["model", *keys]]
    return _table(name, *key_columns, *map(_column, values), rowid=False, since=since)


def token_columns(n: int) -> list[str]:
    """Return the names of the columns that hold an n-gram's token ids: t1, t2 and so on."""
    return [f"t{place}" for place in range(1, n + 1)]


settings = _table(
    "_settings",
    _column("max_order"),
    _column("tokenizer", sa.TEXT),
    _column("lowercase"),
    _column("vocab_sha256", sa.TEXT, nullable=True),
    _column("revision"),  # goes up with every commit that changes anything
    _column("token_rules", server_default=sa.text("1"), since=2),
    _column("checksum", nullable=True, since=2),
    _column("tokens_only", server_default=sa.text("0"), since=3),
)

# One row, if the tokenizer has a definition. It is packed with zlib, which has its own checksum.
tokenizer = _table(
    "_tokenizer",
    _column("data", sa.BLOB),
    _column("examples", sa.TEXT, nullable=True, since=3),  # how its library split some lines
    _column("library", sa.TEXT, nullable=True, since=3),  # that library's name and version
    since=2,
)

tokens = _table("_tokens", _column("id", primary_key=True), _column("text", sa.TEXT, unique=True))

models = _table(
    "_models",
    _column("id", primary_key=True),
    _column("name", sa.TEXT, unique=True),
    *map(_column, ["documents", "sentences", "tokens", "vocab_size"]),
    _column("revision"),  # the store's revision when these counts last changed
)

# What a model counts. Several sources hold the same text if it is `shared`.
texts = _table(
    "_texts",
    _column("id", primary_key=True),
    _column("model"),
    _column("sha256", sa.TEXT),
    *map(_column, ["shared", "sentences", "words"]),
    sa.Index("_texts_by_hash", "model", "sha256"),
)

chunks = _table(
    "_chunks",
    _column("text", primary_key=True),
    _column("position", primary_key=True),
    _column("data", sa.BLOB),
)

sources = _table(
    "_sources",
    _column("name", sa.TEXT, primary_key=True),
    _column("model", primary_key=True),
    _column("text"),
    _column("documents"),
    _column("fingerprint", sa.TEXT),  # of the file's bytes and the options that read it
    _column("labelling", sa.TEXT),  # how its model was chosen
    _column("added_at", sa.TEXT),
    _column("origin", sa.TEXT, nullable=True, since=2),  # a hash of its file's real path
    _column("id", server_default=sa.text("0"), since=3),
    _column("stand_in", server_default=sa.text("1"), since=3),  # one row is all its documents
    _column("options", sa.TEXT, server_default="{}", since=3),  # how it was read, as JSON
    _column("field_kinds", sa.TEXT, server_default="{}", since=3),  # see `documents/fields.py`
    _column("withheld", server_default=sa.text("0"), since=3),  # documents of its file left out
    _column("checksum", nullable=True, since=3),  # of its rows in `_documents`
    sa.Index("_sources_by_text", "text"),
    sa.Index("_sources_by_id", "id", unique=True),
    rowid=False,
)

# See `documents/rows.py` for the figures.
documents = _table(
    "_documents",
    _column("source", primary_key=True),
    _column("number", primary_key=True),
    *map(_column, ["sentences", "words", "size", "line"]),
    _column("added_at", sa.TEXT),
    _column("fields", sa.TEXT),
    rowid=False,
    since=3,
)

wording = _table(
    "_wording",
    _column("source", primary_key=True),
    _column("position", primary_key=True),
    _column("data", sa.BLOB),
    since=3,
)

# The hashes of the documents that were removed from a source, and must stay out.
withheld = _table(
    "_withheld",
    _column("source", primary_key=True),
    _column("hash", primary_key=True),
    rowid=False,
    since=3,
)

# The view `documents`, in two parts so that a query can add columns.
DOCUMENT_COLUMNS = (
    "m.name AS model, s.name AS source, d.number, d.line, d.sentences, d.words, "
    "d.added_at, d.fields"
)
DOCUMENT_TABLES = (
    "_sources s JOIN _models m ON m.id = s.model CROSS JOIN _documents d WHERE d.source = s.id"
)

log = _table(
    "_log",
    _column("revision", primary_key=True),
    _column("at", sa.TEXT),
    _column("user", sa.TEXT, nullable=True),
    _column("action", sa.TEXT),
    _column("note", sa.TEXT, nullable=True),
    *map(_column, ["added", "updated", "removed", "words_added", "words_removed"]),
    since=3,
)

log_sources = _table(
    "_log_sources",
    _column("revision", primary_key=True),
    _column("position", primary_key=True),
    _column("name", sa.TEXT, nullable=True),
    _column("model", sa.TEXT, nullable=True),
    _column("change", sa.TEXT),
    rowid=False,
    since=3,
)

parameters = _table(
    "_parameters",
    _column("model", primary_key=True),
    _column("smoothing", sa.TEXT, primary_key=True),
    _column("n", primary_key=True),
    _column("json", sa.TEXT),
    _column("revision"),  # the model's revision when it was tuned
    _column("checksum", nullable=True, since=2),
)

counts_of_counts = _counts_table("_counts_of_counts", ["n", "adjusted", "count"], ["ngrams"])

KINDS = ["raw", "adjusted"]  # the columns of counts, indexed by whether they are adjusted
SUMMARY = ["total", "followers", "once", "twice"]
ORDERS = range(1, MAX_ORDER + 1)

grams = {n: _counts_table(f"_grams_{n}", token_columns(n), KINDS) for n in ORDERS}

contexts = {
    n: _counts_table(
        f"_contexts_{n}",
        token_columns(n - 1),
        [f"{kind}_{figure}" for kind in KINDS for figure in SUMMARY],
    )
    for n in ORDERS
}

# A model that came from an ARPA file. It has one source, whose text has no chunks.
imports = _table(
    "_imports",
    _column("model", primary_key=True),
    _column("max_order"),
    _column("ngrams", sa.TEXT),  # how many of each order, as JSON
    _column("checksum"),
    since=2,
)

# See `lookup/imported.py` for how log10 values become these integers.
arpa = {
    n: _counts_table(f"_arpa_{n}", token_columns(n), ["prob", "backoff"], since=2) for n in ORDERS
}


def tables(version: int) -> list[sa.Table]:
    """Return the tables that a store of a format version has."""
    return [table for table in metadata.tables.values() if table.info.get("since", 1) <= version]


@cache
def key_names(table: sa.Table) -> list[str]:
    """Return the names of a table's key columns, without the leading `model`."""
    return [column.name for column in table.primary_key][1:]


@cache
def value_names(table: sa.Table) -> list[str]:
    """Return the names of a table's columns that are not in its key."""
    return [column.name for column in table.columns if not column.primary_key]


def view_definitions(version: int = FORMAT_VERSION) -> Iterator[str]:
    """Yield the CREATE VIEW statements of a format version."""
    yield "CREATE VIEW models AS SELECT name, documents, sentences, tokens, vocab_size FROM _models"
    yield (
        "CREATE VIEW sources AS "
        "SELECT m.name AS model, s.name, t.sha256, s.documents, t.sentences, t.words, s.added_at "
        "FROM _sources s JOIN _models m ON m.id = s.model JOIN _texts t ON t.id = s.text"
    )
    if version > 2:
        yield f"CREATE VIEW documents AS SELECT {DOCUMENT_COLUMNS} FROM {DOCUMENT_TABLES}"
        yield "CREATE VIEW log AS SELECT * FROM _log ORDER BY revision DESC"
    # DuckDB would take 1.0 for a decimal, and give a sum 128 bits.
    one, added = ("1e0", "CAST(sum(raw) AS BIGINT)") if version > 2 else ("1.0", "sum(raw)")
    for n in ORDERS:
        context = " AND ".join(f"c.{key} = g.{key}" for key in ["model", *token_columns(n - 1)])
        total = (
            f"coalesce((SELECT raw_total FROM _contexts_{n} c WHERE {context}), "
            f"(SELECT {added} FROM _grams_{n} c WHERE {context}))"
        )
        probabilities = (
            f"g.raw AS count, {total} AS context_count, {one} * g.raw / {total} AS mle, "
            f"(g.raw + {one}) / ({total} + m.vocab_size) AS laplace"
        )
        logs = (
            "-g.prob / 1e8 AS log10_prob, "
            "(g.backoff >> 1) * (2 * (g.backoff & 1) - 1) / 1e8 AS log10_backoff"
        )
        yield _ngram_view(f"ngrams_{n}", "g.raw AS count", grams[n], version)
        yield _ngram_view(f"probabilities_{n}", probabilities, grams[n], version)
        if version > 1:
            yield _ngram_view(f"arpa_{n}", logs, arpa[n], version)


def _ngram_view(name: str, columns: str, table: sa.Table, version: int) -> str:
    """Return the statement for a view with the model, tokens and `columns` of a table's rows.

    CROSS JOIN fixes the order of SQLite's loops, which keeps them on the indexes. DuckDB can't
    parse it with ON, so from format 3 the condition is in WHERE.
    """
    places = range(1, len(key_names(table)) + 1)
    words = ", ".join(f"w{i}.text AS w{i}" for i in places)
    tokens = " ".join(f"JOIN _tokens w{i} ON w{i}.id = g.t{i}" for i in places)
    joins = f"{tokens} WHERE g.model = m.id" if version > 2 else f"ON g.model = m.id {tokens}"
    return (
        f"CREATE VIEW {name} AS SELECT m.name AS model, {words}, {columns} "
        f"FROM _models m CROSS JOIN {table.name} g {joins}"
    )
