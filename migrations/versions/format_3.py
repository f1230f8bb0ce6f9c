"""The third format: views that DuckDB can parse, and examples of a saved tokenizer's work."""

from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.execute("ALTER TABLE _tokenizer ADD COLUMN examples TEXT")
    op.execute("ALTER TABLE _tokenizer ADD COLUMN library TEXT")
    for n in range(1, 11):
        _ngram_views(n)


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
