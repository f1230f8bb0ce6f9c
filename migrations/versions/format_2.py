"""The second format: imported models, saved tokenizers, and checksums."""

from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.execute("ALTER TABLE _settings ADD COLUMN token_rules INTEGER NOT NULL DEFAULT 1")
    op.execute("ALTER TABLE _settings ADD COLUMN checksum INTEGER")
    op.execute("ALTER TABLE _parameters ADD COLUMN checksum INTEGER")
    op.execute("ALTER TABLE _sources ADD COLUMN origin TEXT")
    op.execute(
        "CREATE TABLE _imports (model INTEGER NOT NULL, max_order INTEGER NOT NULL, "
        "ngrams TEXT NOT NULL, checksum INTEGER NOT NULL, PRIMARY KEY (model)) STRICT"
    )
    op.execute("CREATE TABLE _tokenizer (data BLOB NOT NULL) STRICT")
    for n in range(1, 11):
        _arpa_order(n)


def _arpa_order(n: int) -> None:
    places = range(1, n + 1)
    keys = ["model", *(f"t{i}" for i in places)]
    columns = ", ".join(f"{name} INTEGER NOT NULL" for name in [*keys, "prob", "backoff"])
    op.execute(
        f"CREATE TABLE _arpa_{n} ({columns}, PRIMARY KEY ({', '.join(keys)})) STRICT, WITHOUT ROWID"
    )
    words = ", ".join(f"w{i}.text AS w{i}" for i in places)
    joins = " ".join(f"JOIN _tokens w{i} ON w{i}.id = g.t{i}" for i in places)
    op.execute(
        f"CREATE VIEW arpa_{n} AS SELECT m.name AS model, {words}, -g.prob / 1e8 AS log10_prob, "
        "(g.backoff >> 1) * (2 * (g.backoff & 1) - 1) / 1e8 AS log10_backoff "
        f"FROM _models m CROSS JOIN _arpa_{n} g ON g.model = m.id {joins}"
    )
