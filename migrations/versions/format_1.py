"""The first format. A migration spells out its own SQL, so later schemas can't change it."""

from alembic import op

revision = "1"
down_revision = None

_ORDERS = range(1, 11)
_SUMMARY = "total followers once twice"


def upgrade() -> None:
    op.execute("PRAGMA application_id = 1313293378")
    _table("_settings", "max_order tokenizer:TEXT lowercase vocab_sha256:TEXT? revision")
    _table("_tokens", "id text:TEXT", "PRIMARY KEY (id), UNIQUE (text)")
    _table(
        "_models",
        "id name:TEXT documents sentences tokens vocab_size revision",
        "PRIMARY KEY (id), UNIQUE (name)",
    )
    _table("_texts", "id model sha256:TEXT shared sentences words", "PRIMARY KEY (id)")
    op.execute("CREATE INDEX _texts_by_hash ON _texts (model, sha256)")
    _table("_chunks", "text position data:BLOB", "PRIMARY KEY (text, position)")
    _table(
        "_sources",
        "name:TEXT model text documents fingerprint:TEXT labelling:TEXT added_at:TEXT",
        "PRIMARY KEY (name, model)",
        rowid=False,
    )
    op.execute("CREATE INDEX _sources_by_text ON _sources (text)")
    _table(
        "_parameters",
        "model smoothing:TEXT n json:TEXT revision",
        "PRIMARY KEY (model, smoothing, n)",
    )
    _counts("_counts_of_counts", ["n", "adjusted", "count"], "ngrams")
    summary = [f"{kind}_{figure}" for kind in ("raw", "adjusted") for figure in _SUMMARY.split()]
    for n in _ORDERS:
        tokens = [f"t{i}" for i in range(1, n + 1)]
        _counts(f"_grams_{n}", tokens, "raw adjusted")
        _counts(f"_contexts_{n}", tokens[:-1], " ".join(summary))
        _ngram_views(n)
    op.execute(
        "CREATE VIEW models AS SELECT name, documents, sentences, tokens, vocab_size FROM _models"
    )
    op.execute(
        "CREATE VIEW sources AS "
        "SELECT m.name AS model, s.name, t.sha256, s.documents, t.sentences, t.words, s.added_at "
        "FROM _sources s JOIN _models m ON m.id = s.model JOIN _texts t ON t.id = s.text"
    )


def _table(name: str, columns: str, keys: str = "", rowid: bool = True) -> None:
    """A column is `name:TYPE`, by default an integer. Only one that ends in ? may be NULL."""
    parts = []
    for column in columns.split():
        title, _, kind = column.partition(":")
        kind = kind or "INTEGER"
        parts.append(f"{title} {kind[:-1]}" if kind.endswith("?") else f"{title} {kind} NOT NULL")
    options = "STRICT" if rowid else "STRICT, WITHOUT ROWID"
    op.execute(f"CREATE TABLE {name} ({', '.join(filter(None, [*parts, keys]))}) {options}")


def _counts(name: str, keys: list[str], values: str) -> None:
    keys = ["model", *keys]
    _table(name, " ".join([*keys, values]), f"PRIMARY KEY ({', '.join(keys)})", rowid=False)


def _ngram_views(n: int) -> None:
    places = range(1, n + 1)
    words = ", ".join(f"w{i}.text AS w{i}" for i in places)
    joins = " ".join(f"JOIN _tokens w{i} ON w{i}.id = g.t{i}" for i in places)
    select = f"SELECT m.name AS model, {words}, g.raw AS count"
    tables = f"FROM _models m CROSS JOIN _grams_{n} g ON g.model = m.id {joins}"
    same = "c.model = g.model" + "".join(f" AND c.t{i} = g.t{i}" for i in range(1, n))
    total = (
        f"coalesce((SELECT raw_total FROM _contexts_{n} c WHERE {same}), "
        f"(SELECT sum(raw) FROM _grams_{n} c WHERE {same}))"
    )
    op.execute(f"CREATE VIEW ngrams_{n} AS {select} {tables}")
    op.execute(
        f"CREATE VIEW probabilities_{n} AS {select}, {total} AS context_count, "
        f"1.0 * g.raw / {total} AS mle, (g.raw + 1.0) / ({total} + m.vocab_size) AS laplace "
        f"{tables}"
    )
