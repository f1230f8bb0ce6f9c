"""The third format: documents, a log, mixtures, views for DuckDB, and a tokenizer's examples."""

from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.execute("ALTER TABLE _tokenizer ADD COLUMN examples TEXT")
    op.execute("ALTER TABLE _tokenizer ADD COLUMN library TEXT")
    for n in range(1, 11):
        _ngram_views(n)
    _documents()
    _log()
    op.execute(
        "CREATE TABLE _mixtures (name TEXT NOT NULL, weights TEXT NOT NULL, "
        "checksum INTEGER NOT NULL, PRIMARY KEY (name)) STRICT, WITHOUT ROWID"
    )


def _documents() -> None:
    """Add the tables of documents, with one row that stands in for all those of each source."""
    op.execute("ALTER TABLE _settings ADD COLUMN tokens_only INTEGER NOT NULL DEFAULT 0")
    for column in [
        "id INTEGER NOT NULL DEFAULT 0",
        "stand_in INTEGER NOT NULL DEFAULT 1",
        "options TEXT NOT NULL DEFAULT '{}'",
        "field_kinds TEXT NOT NULL DEFAULT '{}'",
        "withheld INTEGER NOT NULL DEFAULT 0",
        "checksum INTEGER",
    ]:
        op.execute(f"ALTER TABLE _sources ADD COLUMN {column}")
    op.execute(
        "UPDATE _sources SET id = numbered.id "
        "FROM (SELECT name, model, row_number() OVER () AS id FROM _sources) AS numbered "
        "WHERE _sources.name = numbered.name AND _sources.model = numbered.model"
    )
    op.execute("CREATE UNIQUE INDEX _sources_by_id ON _sources (id)")
    op.execute(
        "CREATE TABLE _documents (source INTEGER NOT NULL, number INTEGER NOT NULL, "
        "sentences INTEGER NOT NULL, words INTEGER NOT NULL, size INTEGER NOT NULL, "
        "line INTEGER NOT NULL, added_at TEXT NOT NULL, fields TEXT NOT NULL, "
        "PRIMARY KEY (source, number)) STRICT, WITHOUT ROWID"
    )
    op.execute(
        "CREATE TABLE _wording (source INTEGER NOT NULL, position INTEGER NOT NULL, "
        "data BLOB NOT NULL, PRIMARY KEY (source, position)) STRICT"
    )
    op.execute(
        "CREATE TABLE _withheld (source INTEGER NOT NULL, hash INTEGER NOT NULL, "
        "PRIMARY KEY (source, hash)) STRICT, WITHOUT ROWID"
    )
    op.execute(
        "INSERT INTO _documents SELECT s.id, 1, t.sentences, t.words, 0, 1, s.added_at, '{}' "
        "FROM _sources s JOIN _texts t ON t.id = s.text WHERE s.documents > 0"
    )
    op.execute(
        "CREATE VIEW documents AS SELECT m.name AS model, s.name AS source, d.number, "
        "d.line, d.sentences, d.words, d.added_at, d.fields "
        "FROM _sources s JOIN _models m ON m.id = s.model CROSS JOIN _documents d "
        "WHERE d.source = s.id"
    )


def _log() -> None:
    op.execute(
        "CREATE TABLE _log (revision INTEGER NOT NULL, at TEXT NOT NULL, user TEXT, "
        "action TEXT NOT NULL, note TEXT, added INTEGER NOT NULL, updated INTEGER NOT NULL, "
        "removed INTEGER NOT NULL, words_added INTEGER NOT NULL, words_removed INTEGER NOT NULL, "
        "PRIMARY KEY (revision)) STRICT"
    )
    op.execute(
        "CREATE TABLE _log_sources (revision INTEGER NOT NULL, position INTEGER NOT NULL, "
        "name TEXT, model TEXT, change TEXT NOT NULL, PRIMARY KEY (revision, position)) "
        "STRICT, WITHOUT ROWID"
    )
    op.execute("CREATE VIEW log AS SELECT * FROM _log ORDER BY revision DESC")


def _ngram_views(n: int) -> None:
    """Replace one order's views by ones that match each model in WHERE, and not in ON."""
    places = range(1, n + 1)
    words = ", ".join(f"w{i}.text AS w{i}" for i in places)
    joins = " ".join(f"JOIN _tokens w{i} ON w{i}.id = g.t{i}" for i in places)
    same = "c.model = g.model" + "".join(f" AND c.t{i} = g.t{i}" for i in range(1, n))
    total = (
        f"coalesce((SELECT raw_total FROM _contexts_{n} c WHERE {same}), "
        f"(SELECT CAST(sum(raw) AS BIGINT) FROM _grams_{n} c WHERE {same}))"
    )
    probabilities = (
        f"g.raw AS count, {total} AS context_count, 1e0 * g.raw / {total} AS mle, "
        f"(g.raw + 1e0) / ({total} + m.vocab_size) AS laplace"
    )
    logs = (
        "-g.prob / 1e8 AS log10_prob, "
        "(g.backoff >> 1) * (2 * (g.backoff & 1) - 1) / 1e8 AS log10_backoff"
    )
    for view, columns, table in [
        ("ngrams", "g.raw AS count", "_grams"),
        ("probabilities", probabilities, "_grams"),
        ("arpa", logs, "_arpa"),
    ]:
        op.execute(f"DROP VIEW IF EXISTS {view}_{n}")
        op.execute(
            f"CREATE VIEW {view}_{n} AS SELECT m.name AS model, {words}, {columns} "
            f"FROM _models m CROSS JOIN {table}_{n} g {joins} WHERE g.model = m.id"
        )
