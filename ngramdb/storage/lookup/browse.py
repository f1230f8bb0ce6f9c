"""The query for a model's commonest n-grams."""

from collections.abc import Sequence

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
    keys = schema.token_columns(len(pattern))
    given = {key: token for key, token in zip(keys, pattern, strict=True) if token is not None}
    fixed = "".join(f" AND {key} = {int(token)}" for key, token in given.items())
    matching = f"FROM {schema.grams[len(pattern)].name} WHERE model = {model}{fixed}"
    allow_interrupts(snapshot.driver)
    execute = snapshot.driver.execute
    # Finding the k-th count first spares most rows the join with their texts.
    kth = execute(f"SELECT raw {matching} ORDER BY raw DESC LIMIT 1 OFFSET ?", [k - 1]).fetchone()
    texts = ", ".join(f"(SELECT text FROM _tokens WHERE id = {key}) AS w_{key}" for key in keys)
    order = ", ".join(f"w_{key}" for key in keys)
    rows = execute(
        f"SELECT raw, {texts} {matching} AND raw >= ? ORDER BY raw DESC, {order} LIMIT ?",
        (kth[0] if kth else 0, k),
    )
    found = checked_rows(rows, "an n-gram", COUNT, *[str] * len(pattern))
    return [NgramCount(" ".join(tokens), count) for count, *tokens in found]
