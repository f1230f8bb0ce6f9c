"""The computation of the tables' new rows from a signed delta and the old counts.

A write puts these rows in the tables, and `check` compares them with the tables.
"""

import math
from collections.abc import Iterator

import numpy as np

from ngramdb._util.arrays import Array, group_starts
from ngramdb.counting.delta import Delta
from ngramdb.counting.rows import Rows
from ngramdb.smoothing.counts import LARGEST_TALLIED, summaries
from ngramdb.storage import bulk
from ngramdb.storage.damage import damaged
from ngramdb.storage.layout import schema
from ngramdb.storage.layout.table import Table
from ngramdb.storage.lookup.snapshot import Snapshot

TableRows = tuple[Table, Rows]

_FOLLOWERS = schema.SUMMARY.index("followers")
_TALLIES = LARGEST_TALLIED + 2


def new_rows(delta: Delta, before: Snapshot | None) -> Iterator[TableRows]:
    """Yield each block of rows that a delta changes, with its table and its new values.

    The highest order comes first, and each table's rows are in key order. `before` gives the old
    counts, and is None if none of the delta's models has any yet.
    """
    for n in range(delta.order, 0, -1):
        tallies: list[Rows] = []
        held = None  # the last block's contexts; the final one may continue in the next block
        for block in delta.blocks(n):
            old, new = None, block.values
            if before:
                old = bulk.get(before.driver, schema.grams[n], None, block.keys, schema.KINDS)
                new = old + new
            if new.min() < 0:
                raise damaged("the counts are lower than the kept text's")
            yield schema.grams[n], Rows(block.keys, new)

            starts = group_starts(block.keys[:-1])
            gains = _summaries(new, starts)
            births = (new[0] > 0).astype(np.int8)  # 1 for a new n-gram, and -1 for one that is gone
            if old is not None:
                gains -= _summaries(old, starts)
                births -= old[0] > 0
            delta.pass_down(block.keys, block.values[0], births)
            tallies.append(_tally_gains(n, block.keys[0], new, old))
            contexts = Rows(block.keys[:-1].take(starts, axis=1), gains)
            if held:
                if np.array_equal(held[-1:].keys, contexts[:1].keys):
                    gains[:, :1] += held[-1:].values
                    held = held[:-1]
                yield _summary_rows(held, before)
            held = contexts
        if held:
            yield _summary_rows(held, before)
            yield _tally_rows(Rows.join(tallies).summed(), before)


def _summaries(counts: Array, starts: Array) -> Array:
    """Return the summary of each group of n-grams: four raw figures, then four adjusted ones."""
    sums = np.zeros((len(counts), len(schema.SUMMARY), len(starts)), np.int64)
    for kind, row in enumerate(counts):
        if row.any():
            sums[kind] = summaries(row, starts)
    return sums.reshape(len(counts) * len(schema.SUMMARY), len(starts))


def _summary_rows(gains: Rows, before: Snapshot | None) -> TableRows:
    """Add gains to contexts' old summaries, and return the new rows of their table.

    A context that is left with too few followers for a summary gets zeros, which delete its row.
    """
    n = len(gains.keys)  # the model, and n - 1 tokens
    table = schema.contexts[n]
    new, had_summary = gains.values, np.zeros(len(gains), bool)
    if before:
        old = bulk.get(before.driver, table, None, gains.keys, schema.value_names(table))
        had_summary = old[0] > 0
        # Any other context has few followers, and matters only if it gains some.
        if len(growing := np.flatnonzero(~had_summary & (new[_FOLLOWERS] > 0))):
            keys = gains.keys.take(growing, axis=1)
            places, counts = bulk.find(before.driver, schema.grams[n], None, keys, schema.KINDS)
            starts = group_starts(places[None])
            old[:, growing[places[starts]]] = _summaries(counts, starts)
        new = old + new
    has_summary = new[_FOLLOWERS] >= schema.SUMMARY_FOLLOWERS
    return table, Rows(gains.keys, new * has_summary).where(had_summary | has_summary)


def _tally_gains(n: int, models: Array, new: Array, old: Array | None) -> Rows:
    """Return the changes to the counts of counts, keyed like their table. `models` is sorted."""
    first = int(models[0])
    shape = int(models[-1]) - first + 1, len(schema.KINDS), _TALLIES
    cells = (models - first) * (len(schema.KINDS) * _TALLIES) + np.array([[0], [_TALLIES]])

    def tallies(counts: Array) -> Array:
        capped = np.minimum(counts, _TALLIES - 1)
        return np.bincount((cells + capped).ravel(), minlength=math.prod(shape)).reshape(shape)

    gains = tallies(new) if old is None else tallies(new) - tallies(old)
    gains[..., 0] = 0
    model, kind, count = places = gains.nonzero()
    return Rows(np.array([model + first, np.full(len(kind), n), kind, count]), gains[places][None])


def _tally_rows(gains: Rows, before: Snapshot | None) -> TableRows:
    """Add gains to the old counts of counts, and return the new rows of their table."""
    table, new = schema.counts_of_counts, gains.values
    if before:
        new = new + bulk.get(before.driver, table, None, gains.keys, ["ngrams"])
    return table, Rows(gains.keys, new)
