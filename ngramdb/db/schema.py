"""The private tables and the public views. A change needs a migration and a new FORMAT_VERSION."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from ngramdb.settings import MAX_ORDER


@dataclass(frozen=True)
class Column:
    """A column, by default a non-null integer."""

    name: str
    type: str = "INTEGER"
    is_key: bool = False
    nullable: bool = False
    unique: bool = False
    default: str | None = None  # as an SQL literal

    def definition(self) -> str:
        """Return the column's part of a CREATE TABLE statement."""
        default = f" DEFAULT {self.default}" if self.default else ""
        return f"{self.name} {self.type}{default}{'' if self.nullable else ' NOT NULL'}"


@dataclass(frozen=True, eq=False)
class Table:
    """A STRICT table."""

    name: str
    columns: tuple[Column, ...]
    indexes: tuple[str, ...] = ()  # each as it follows CREATE
    rowid: bool = True

    @property
    def key(self) -> list[str]:
        """Return the names of the primary key's columns."""
        return [column.name for column in self.columns if column.is_key]

    def definitions(self) -> Iterator[str]:
        """Yield the statements that create the table and its indexes."""
        parts = [column.definition() for column in self.columns]
        parts += [f"PRIMARY KEY ({', '.join(self.key)})"] if self.key else []
        parts += [f"UNIQUE ({column.name})" for column in self.columns if column.unique]
        kind = "STRICT" if self.rowid else "WITHOUT ROWID, STRICT"
        yield f"CREATE TABLE {self.name} ({', '.join(parts)}) {kind}"
        yield from (f"CREATE {index}" for index in self.indexes)


APPLICATION_ID = int.from_bytes(b"NGDB")
FORMAT_VERSION = 4
SUMMARY_FOLLOWERS = 16  # a context has a summary row if it has this many followers

TABLES: list[Table] = []


def _table(name: str, *columns: Column, **options: Any) -> Table:
    """Define one of the store's tables."""
    TABLES.append(Table(name, columns, **options))
    return TABLES[-1]


def _counts_table(name: str, keys: list[str], values: list[str]) -> Table:
    """Define a table of integers that are never negative, keyed by a model and then by `keys`."""
    key_columns = [Column(key, is_key=True) for key in ["model", *keys]]
    return _table(name, *key_columns, *map(Column, values), rowid=False)


def token_columns(n: int) -> list[str]:
    """Return the names of the columns that hold an n-gram's token ids: t1, t2 and so on."""
    return [f"t{place}" for place in range(1, n + 1)]


settings = _table(
    "_settings",
    Column("max_order"),
    Column("tokenizer", "TEXT"),
    Column("lowercase"),
    Column("vocab_sha256", "TEXT", nullable=True),
    Column("revision"),  # goes up with every commit that changes anything
    Column("token_rules", default="1"),
    Column("checksum", nullable=True),
    Column("tokens_only", default="0"),
)

# One row, if the tokenizer has a definition. It is packed with zlib, which has its own checksum.
tokenizer = _table(
    "_tokenizer",
    Column("data", "BLOB"),
    Column("examples", "TEXT", nullable=True),  # how its library split some lines
    Column("library", "TEXT", nullable=True),  # that library's name and version
)

tokens = _table("_tokens", Column("id", is_key=True), Column("text", "TEXT", unique=True))

models = _table(
    "_models",
    Column("id", is_key=True),
    Column("name", "TEXT", unique=True),
    *map(Column, ["documents", "sentences", "tokens", "vocab_size"]),
    Column("revision"),  # the store's revision when these counts last changed
)

# What a model counts. Several sources hold the same text if it is `shared`.
texts = _table(
    "_texts",
    Column("id", is_key=True),
    Column("model"),
    Column("sha256", "TEXT"),
    *map(Column, ["shared", "sentences", "words"]),
    indexes=("INDEX _texts_by_hash ON _texts (model, sha256)",),
)

chunks = _table(
    "_chunks",
    Column("text", is_key=True),
    Column("position", is_key=True),
    Column("data", "BLOB"),
)

sources = _table(
    "_sources",
    Column("name", "TEXT", is_key=True),
    Column("model", is_key=True),
    Column("text"),
    Column("documents"),
    Column("fingerprint", "TEXT"),  # of the file's bytes and the options that read it
    Column("labelling", "TEXT"),  # how its model was chosen
    Column("added_at", "TEXT"),
    Column("origin", "TEXT", nullable=True),  # a hash of its file's real path
    Column("id", default="0"),
    Column("stand_in", default="1"),  # one row is all its documents
    Column("options", "TEXT", default="'{}'"),  # how it was read, as JSON
    Column("field_kinds", "TEXT", default="'{}'"),  # see `documents/fields.py`
    Column("withheld", default="0"),  # documents of its file left out
    Column("checksum", nullable=True),  # of its rows in `_documents`
    Column("is_whole", default="0"),  # its file is one document, and not a table of them
    Column("record_checksum", default="0"),  # of its name, time and options
    indexes=(
        "INDEX _sources_by_text ON _sources (text)",
        "UNIQUE INDEX _sources_by_id ON _sources (id)",
    ),
    rowid=False,
)

# See `documents/rows.py` for the figures.
documents = _table(
    "_documents",
    Column("source", is_key=True),
    Column("number", is_key=True),
    *map(Column, ["sentences", "words", "size", "line"]),
    Column("added_at", "TEXT"),
    Column("fields", "TEXT"),
    rowid=False,
)

wording = _table(
    "_wording",
    Column("source", is_key=True),
    Column("position", is_key=True),
    Column("data", "BLOB"),
)

# The documents that were removed, and must stay out. See `Marks` in `writing/withheld.py`.
withheld = _table(
    "_withheld",
    *(Column(name, is_key=True) for name in ["text", "fields", "source", "removal"]),
    Column("is_direct"),
    indexes=("INDEX _withheld_by_source ON _withheld (source)",),
    rowid=False,
)

# Some text hashes of each source that lost documents, by which a copy of it is recognised.
samples = _table(
    "_samples",
    Column("source", is_key=True),  # a hash of its name
    Column("checksum", is_key=True),
    Column("documents"),
    Column("texts", "BLOB"),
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
    Column("revision", is_key=True),
    Column("at", "TEXT"),
    Column("user", "TEXT", nullable=True),
    Column("action", "TEXT"),
    Column("note", "TEXT", nullable=True),
    *map(Column, ["added", "updated", "removed", "words_added", "words_removed"]),
)

log_sources = _table(
    "_log_sources",
    Column("revision", is_key=True),
    Column("position", is_key=True),
    Column("name", "TEXT", nullable=True),
    Column("model", "TEXT", nullable=True),
    Column("change", "TEXT"),
    rowid=False,
)

parameters = _table(
    "_parameters",
    Column("model", is_key=True),
    Column("smoothing", "TEXT", is_key=True),
    Column("n", is_key=True),
    Column("json", "TEXT"),
    Column("revision"),  # the model's revision when it was tuned
    Column("checksum", nullable=True),
)

mixtures = _table(
    "_mixtures",
    Column("name", "TEXT", is_key=True),
    Column("weights", "TEXT"),  # by the models' names, as JSON
    Column("checksum"),
    rowid=False,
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
    Column("model", is_key=True),
    Column("max_order"),
    Column("ngrams", "TEXT"),  # how many of each order, as JSON
    Column("checksum"),
)

# See `lookup/imported.py` for how log10 values become these integers.
arpa = {n: _counts_table(f"_arpa_{n}", token_columns(n), ["prob", "backoff"]) for n in ORDERS}


@cache
def key_names(table: Table) -> list[str]:
    """Return the names of a table's key columns, without the leading `model`."""
    return table.key[1:]


@cache
def value_names(table: Table) -> list[str]:
    """Return the names of a table's columns that are not in its key."""
    return [column.name for column in table.columns if not column.is_key]


def view_definitions() -> Iterator[str]:
    """Yield the CREATE VIEW statements."""
    yield "CREATE VIEW models AS SELECT name, documents, sentences, tokens, vocab_size FROM _models"
    yield (
        "CREATE VIEW sources AS "
        "SELECT m.name AS model, s.name, t.sha256, s.documents, t.sentences, t.words, s.added_at "
        "FROM _sources s JOIN _models m ON m.id = s.model JOIN _texts t ON t.id = s.text"
    )
    yield f"CREATE VIEW documents AS SELECT {DOCUMENT_COLUMNS} FROM {DOCUMENT_TABLES}"
    yield "CREATE VIEW log AS SELECT * FROM _log ORDER BY revision DESC"
    # DuckDB would take 1.0 for a decimal, and give a sum 128 bits.
    one, added = "1e0", "CAST(sum(raw) AS BIGINT)"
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
        yield _ngram_view(f"ngrams_{n}", "g.raw AS count", grams[n])
        yield _ngram_view(f"probabilities_{n}", probabilities, grams[n])
        yield _ngram_view(f"arpa_{n}", logs, arpa[n])


def _ngram_view(name: str, columns: str, table: Table) -> str:
    """Return the statement for a view with the model, tokens and `columns` of a table's rows.

    CROSS JOIN fixes the order of SQLite's loops, which keeps them on the indexes. DuckDB can't
    parse it with ON, so the condition is in WHERE.
    """
    places = range(1, len(key_names(table)) + 1)
    words = ", ".join(f"w{i}.text AS w{i}" for i in places)
    tokens = " ".join(f"JOIN _tokens w{i} ON w{i}.id = g.t{i}" for i in places)
    return (
        f"CREATE VIEW {name} AS SELECT m.name AS model, {words}, {columns} "
        f"FROM _models m CROSS JOIN {table.name} g {tokens} WHERE g.model = m.id"
    )
