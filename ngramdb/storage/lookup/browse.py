"""The query for a model's commonest n-grams."""

from collections.abc import Sequence

from ngramdb.results import NgramCount
from ngramdb.storage.damage import COUNT, checked_rows
from ngramdb.storage.interrupts import allow_interrupts
from ngramdb.storage.layout import schema
from ngramdb.storage.lookup.snapshot import Snapshot

_COMMON = 5  # a count that few n-grams reach


def commonest(
    snapshot: Snapshot, model: int, pattern: Sequence[int | None], excluded: list[list[int]], k: int
) -> list[NgramCount]:
    """Return a model's `k` commonest n-grams that match a pattern, breaking ties by their text.

    The pattern has an id for each token that is given, and None for each that may be anything.
    `excluded` may give the ids that must not stand at each place.
    """
    keys = schema.token_columns(len(pattern))
    given = {key: token for key, token in zip(keys, pattern, strict=True) if token is not None}
    fixed = "".join(f" AND {key} = {int(token)}" for key, token in given.items())
    for key, ids in zip(keys, excluded, strict=False):
        fixed += f" AND {key} NOT IN ({','.join(map(str, ids))})"
    matching = f"FROM {schema.grams[len(pattern)].name} WHERE model = {model}{fixed} AND raw >= ?"
    allow_interrupts(snapshot.driver)
    execute = snapshot.driver.execute
    # Finding the k-th count first spares most rows the join with their texts.
    query = f"SELECT raw {matching} ORDER BY raw DESC LIMIT 1 OFFSET {k - 1}"
    # Most n-grams are rare, and testing their tokens would take longer than a second scan.
    kth = execute(query, [_COMMON]).fetchone() if excluded else None
    kth = kth or execute(query, [0]).fetchone()
    texts = ", ".join(f"(SELECT text FROM _tokens WHERE id = {key}) AS w_{key}" for key in keys)
    order = ", ".join(f"w_{key}" for key in keys)
    rows = execute(
        f"SELECT raw, {texts} {matching} ORDER BY raw DESC, {order} LIMIT ?",
        (kth[0] if kth else 0, k),
    )
    found = checked_rows(rows, "an n-gram", COUNT, *[str] * len(pattern))
    return [NgramCount(" ".join(tokens), count) for count, *tokens in found]
