"""The one routine that turns a signed delta into new rows.

Input: a model's delta and its old counts. Output: rows with their new values, highest order
first and in key order. A write puts them in the tables; `check` compares them with the tables.
"""

from collections.abc import Iterator

import numpy as np
import sqlalchemy as sa

from ngramdb._util.arrays import Array, group_starts, group_sums
from ngramdb.counting.delta import Delta
from ngramdb.counting.rows import Rows
from ngramdb.smoothing.counts import LARGEST_TALLIED
from ngramdb.storage import bulk
from ngramdb.storage.damage import damaged
from ngramdb.storage.layout import schema
from ngramdb.storage.lookup.base import summary_terms
from ngramdb.storage.lookup.snapshot import Snapshot

TableRows = tuple[sa.Table, Rows]

_FOLLOWERS = schema.SUMMARY.index("followers")
_TALLIES = LARGEST_TALLIED + 2


def new_rows(delta: Delta, before: Snapshot | None, model: int) -> Iterator[TableRows]:
    """`before` is None for a model that has no counts yet."""
    for n in range(delta.order, 0, -1):
        tallies = np.zeros((2, _TALLIES), np.int64)
        open_context: list[Rows] = []  # the last context of a block may go on in the next
        for block in delta.blocks(n):
            old, new = None, block.values
            if before:
                old = bulk.get(before.driver, schema.grams[n], model, block.keys, schema.KINDS)
                new = old + new
            if new.min() < 0:
                raise damaged("the counts are lower than the kept text's")
            yield schema.grams[n], Rows(block.keys, new)

            starts = group_starts(block.keys[:-1])
            gains, births = _summaries(new, starts), (new[0] > 0).astype(np.int8)
            tallies += _tallies(new)
            if old is not None:
                gains -= _summaries(old, starts)
                births -= old[0] > 0
                tallies -= _tallies(old)
            delta.pass_down(block.keys, block.values[0], births)
            contexts = Rows(block.keys[:-1].take(starts, axis=1), gains)
            for last in open_context:
                if np.array_equal(last.keys, contexts.keys[:, :1]):
                    gains[:, :1] += last.values
                else:
                    yield _summary_change(last, before, model)
            yield _summary_change(contexts[:-1], before, model)
            open_context = [Rows(contexts.keys[:, -1:].copy(), gains[:, -1:].copy())]
        for last in open_context:
            yield _summary_change(last, before, model)
        yield _tally_change(n, tallies, before, model)


def _summaries(counts: Array, starts: Array) -> Array:
    """The raw summary of each group of n-grams, above the adjusted one."""
    sums = np.zeros((len(counts), len(schema.SUMMARY), len(starts)), np.int64)
    for kind, row in enumerate(counts):
        if row.any():
            sums[kind] = group_sums(summary_terms(row), starts)
    return sums.reshape(len(counts) * len(schema.SUMMARY), len(starts))


def _tallies(counts: Array) -> Array:
    capped = np.minimum(counts, _TALLIES - 1)
    return np.stack([np.bincount(row, minlength=_TALLIES) for row in capped])


def _summary_change(gains: Rows, before: Snapshot | None, model: int) -> TableRows:
    n = len(gains.keys) + 1
    table = schema.contexts[n]
    new, had_summary = gains.values, np.zeros(len(gains), bool)
    if before:
        old = bulk.get(before.driver, table, model, gains.keys, schema.value_names(table))
        had_summary = old[0] > 0
        # Any other context has few followers, and matters only if it gains some.
        growing = np.flatnonzero(~had_summary & (new[_FOLLOWERS] > 0))
        keys = gains.keys.take(growing, axis=1)
        places, counts = bulk.find(before.driver, schema.grams[n], [model], keys, schema.KINDS)
        starts = group_starts(places[None])
        old[:, growing[places[starts]]] = _summaries(counts, starts)
        new = old + new
    has_summary = new[_FOLLOWERS] >= schema.SUMMARY_FOLLOWERS
    rows = Rows(gains.keys, new).where(had_summary | has_summary)
    return table, Rows(rows.keys, rows.values * has_summary[had_summary | has_summary])


def _tally_change(n: int, gains: Array, before: Snapshot | None, model: int) -> TableRows:
    gains[:, 0] = 0
    kinds, counts = np.nonzero(gains)
    keys, new = np.stack([np.full(len(kinds), n), kinds, counts]), gains[None, kinds, counts]
    if before:
        new += bulk.get(before.driver, schema.counts_of_counts, model, keys, ["ngrams"])
    return schema.counts_of_counts, Rows(keys, new)
