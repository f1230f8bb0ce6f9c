"""The definitions of the public views.

CROSS JOIN fixes the order of SQLite's loops, which keeps them on the indexes.
"""

from collections.abc import Iterator

from ngramdb.storage.layout import schema
from ngramdb.storage.layout.schema import ORDERS, token_columns


def view_definitions(version: int = schema.FORMAT_VERSION) -> Iterator[str]:
    """Yield the CREATE VIEW statements of a format version."""
    yield (
        "CREATE VIEW models AS SELECT name, documents, sentences, tokens, vocab_size FROM _models"
    )
    yield (
        "CREATE VIEW sources AS "
        "SELECT m.name AS model, s.name, t.sha256, s.documents, t.sentences, t.words, s.added_at "
        "FROM _sources s JOIN _models m ON m.id = s.model JOIN _texts t ON t.id = s.text"
    )
    for n in ORDERS:
        places = range(1, n + 1)
        words = ", ".join(f"w{i}.text AS w{i}" for i in places)
        columns = f"m.name AS model, {words}, g.raw AS count"
        joins = " ".join(f"JOIN _tokens w{i} ON w{i}.id = g.t{i}" for i in places)
        tables = f"_models m CROSS JOIN _grams_{n} g ON g.model = m.id {joins}"
        yield f"CREATE VIEW ngrams_{n} AS SELECT {columns} FROM {tables}"
        context = " AND ".join(f"c.{key} = g.{key}" for key in ["model", *token_columns(n - 1)])
        total = (
            f"coalesce((SELECT raw_total FROM _contexts_{n} c WHERE {context}), "
            f"(SELECT sum(raw) FROM _grams_{n} c WHERE {context}))"
        )
        yield (
            f"CREATE VIEW probabilities_{n} AS SELECT {columns}, {total} AS context_count, "
            f"1.0 * g.raw / {total} AS mle, (g.raw + 1.0) / ({total} + m.vocab_size) AS laplace "
            f"FROM {tables}"
        )
        if version > 1:
            yield (
                f"CREATE VIEW arpa_{n} AS SELECT m.name AS model, {words}, "
                "-g.prob / 1e8 AS log10_prob, "
                "(g.backoff >> 1) * (2 * (g.backoff & 1) - 1) / 1e8 AS log10_backoff "
                f"FROM _models m CROSS JOIN _arpa_{n} g ON g.model = m.id {joins}"
            )
