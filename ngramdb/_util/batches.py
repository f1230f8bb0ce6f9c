"""Cutting a stream of items into lists of bounded weight."""

from collections.abc import Callable, Iterable, Iterator

from ngramdb._util.threads import Item


def batches(
    items: Iterable[Item], weigh: Callable[[Item], int], limit: int
) -> Iterator[list[Item]]:
    """Yield consecutive items in lists, ending each list once its total weight reaches `limit`."""
    batch: list[Item] = []
    weight = 0
    for item in items:
        batch.append(item)
        weight += weigh(item)
        if weight >= limit:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
