"""The query for a model's commonest n-grams."""

from collections.abc import Sequence

import sqlalchemy as sa

from ngramdb.results import NgramCount
from ngramdb.storage.damage import COUNT, checked_rows
from ngramdb.storage.interrupts import allow_interrupts
from ngramdb.storage.layout import schema
from ngramdb.storage.lookup.snapshot import Snapshot


def commonest(
    snapshot: Snapshot, model: int, pattern: Sequence[int | None], k: int
) -> list[NgramCount]:
    """Return a model's `k` commonest n-grams that match a pattern, breaking ties by their text.

    The pattern has an id for each token that is given, and None for each that may be anything.
    """
    grams = schema.grams[len(pattern)]
    keys = [grams.c[name] for name in schema.key_names(grams)]
    fixed = [key == token for key, token in zip(keys, pattern, strict=True) if token is not None]
    matching = sa.select(grams.c.raw).where(grams.c.model == model, *fixed)
    allow_interrupts(snapshot.driver)
    execute = snapshot.connection.core.execute
    # Finding the k-th count first spares most rows the join with their texts.
    least = execute(matching.order_by(grams.c.raw.desc()).offset(k - 1).limit(1)).scalar() or 0
    texts = [
        sa.select(schema.tokens.c.text)
        .where(schema.tokens.c.id == key)
        .scalar_subquery()
        .label(f"w_{key.name}")
        for key in keys
    ]
    top = matching.add_columns(*texts).where(grams.c.raw >= least)
    rows = execute(top.order_by(grams.c.raw.desc(), *texts).limit(k))
    found = checked_rows(rows, "an n-gram", COUNT, *[str] * len(pattern))
    return [NgramCount(" ".join(tokens), count) for count, *tokens in found]
