"""The one routine that turns a signed delta into new rows.

Input: a delta and the old counts. Output: rows with their new values, highest order
first and in key order. A write puts them in the tables; `check` compares them with the tables.
"""

import math
from collections.abc import Iterator

import numpy as np
import sqlalchemy as sa

from ngramdb._util.arrays import Array, group_starts
from ngramdb.counting.delta import Delta
from ngramdb.counting.rows import Rows
from ngramdb.smoothing.counts import LARGEST_TALLIED, summaries
from ngramdb.storage import bulk
from ngramdb.storage.damage import damaged
from ngramdb.storage.layout import schema
from ngramdb.storage.lookup.snapshot import Snapshot

TableRows = tuple[sa.Table, Rows]

_FOLLOWERS = schema.SUMMARY.index("followers")
_TALLIES = LARGEST_TALLIED + 2


def new_rows(delta: Delta, before: Snapshot | None) -> Iterator[TableRows]:
    """`before` is None if none of the delta's models has counts yet."""
    for n in range(delta.order, 0, -1):
        tallies: list[Rows] = []
        held = None  # the last block's contexts, whose last may go on in the next block
        for block in delta.blocks(n):
            old, new = None, block.values
            if before:
                old = bulk.get(before.driver, schema.grams[n], None, block.keys, schema.KINDS)
                new = old + new
            if new.min() < 0:
                raise damaged("the counts are lower than the kept text's")
            yield schema.grams[n], Rows(block.keys, new)

            starts = group_starts(block.keys[:-1])
            gains, births = _summaries(new, starts), (new[0] > 0).astype(np.int8)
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
    """The raw summary of each group of n-grams, above the adjusted one."""
    sums = np.zeros((len(counts), len(schema.SUMMARY), len(starts)), np.int64)
    for kind, row in enumerate(counts):
        if row.any():
            sums[kind] = summaries(row, starts)
    return sums.reshape(len(counts) * len(schema.SUMMARY), len(starts))


def _summary_rows(gains: Rows, before: Snapshot | None) -> TableRows:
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
    rows = Rows(gains.keys, new).where(had_summary | has_summary)
    return table, Rows(rows.keys, rows.values * has_summary[had_summary | has_summary])


def _tally_gains(n: int, models: Array, new: Array, old: Array | None) -> Rows:
    """How the counts of counts change, keyed as their table is. `models` is sorted."""
    first, shape = int(models[0]), (int(models[-1] - models[0]) + 1, len(schema.KINDS), _TALLIES)
    cells = (models - first) * (len(schema.KINDS) * _TALLIES) + np.array([[0], [_TALLIES]])

    def tallies(counts: Array) -> Array:
        capped = np.minimum(counts, _TALLIES - 1)
        return np.bincount((cells + capped).ravel(), minlength=math.prod(shape)).reshape(shape)

    gains = tallies(new) if old is None else tallies(new) - tallies(old)
    gains[..., 0] = 0
    model, kind, count = places = gains.nonzero()
    return Rows(np.array([model + first, np.full(len(kind), n), kind, count]), gains[places][None])


def _tally_rows(gains: Rows, before: Snapshot | None) -> TableRows:
    table, new = schema.counts_of_counts, gains.values
    if before:
        new = new + bulk.get(before.driver, table, None, gains.keys, ["ngrams"])
    return table, Rows(gains.keys, new)
