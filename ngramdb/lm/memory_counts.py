"""One model's counts in memory.

An n-gram's row is found by hashing its context's row together with its last token. A unigram's
row is its token's id. Row 0 of every order stands for whatever is absent, and holds zeros.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from ngramdb._util.arrays import (
    TOKEN_BITS,
    Array,
    group_starts,
    lexical_order,
    narrowed,
    paired,
    ranges,
)
from ngramdb._util.sorter import Rows
from ngramdb.db.lookup import Followers, Lookup
from ngramdb.db.snapshot import Snapshot
from ngramdb.lm.smoothing.estimator import Level, summaries
from ngramdb.text.symbols import NO_ID
from ngramdb.text.windows import after, continuing

_LAST_TOKEN = (1 << TOKEN_BITS) - 1
_MULTIPLIER = 0x9E3779B97F4A7C15


class _Order:
    """The n-grams of one order, sorted by key, and the summaries of their contexts."""

    def __init__(self, keys: Array, counts: Array, contexts: int) -> None:
        self.keys = keys
        self.counts = narrowed(counts)
        parents = keys[1:] >> TOKEN_BITS
        starts = group_starts(parents[None])
        figures = narrowed(summaries(counts[1:], starts))
        self.contexts = np.zeros((contexts, len(figures)), figures.dtype)
        self.contexts[parents[starts]] = figures.T

        self._shift = 64 - (3 * len(keys)).bit_length()
        self._rows = self._hash_table()

    def _hash_table(self) -> Array:
        """Return a table for linear probing. Slots are filled in order, so none wraps around."""
        homes = self._homes(self.keys[1:])
        order = lexical_order(homes[None])
        steps = np.arange(len(order))
        slots = np.maximum.accumulate(homes[order] - steps) + steps
        rows = np.zeros(max(1 << 64 - self._shift, slots.max(initial=0)) + 2, np.int32)
        rows[slots] = order + 1
        return rows

    def _homes(self, keys: Array) -> Array:
        hashes = keys.view(np.uint64) * np.uint64(_MULTIPLIER)
        return (hashes >> np.uint64(self._shift)).view(np.int64)

    def find(self, parents: Array, tokens: Array) -> Array:
        """Return the row of each n-gram, given its context's row and last token, or else 0."""
        keys = paired(parents, tokens)
        slots = self._homes(keys)
        found = rows = self._rows.take(slots)
        places = None
        while len(wrong := np.flatnonzero((self.keys.take(rows) != keys) & (rows != 0))):
            places = wrong if places is None else places.take(wrong)
            keys, slots = keys.take(wrong), slots.take(wrong) + 1
            found[places] = rows = self._rows.take(slots)
        return found

    def find_one(self, parent: int, token: int) -> int:
        """Return the row of one n-gram, given its context's row and last token, or else 0."""
        key = parent << TOKEN_BITS | token
        slot = (key * _MULTIPLIER) % (1 << 64) >> self._shift
        while (row := self._rows.item(slot)) and self.keys.item(row) != key:
            slot += 1
        return int(row)


class CountTrie(Lookup):
    """One model's counts in memory, up to an order. Call `load` while the snapshot is still open.

    It serves one estimator, so it holds adjusted counts below the order `raw_from` and raw ones
    from there up. Ask it only for those. They are indexed at the first lookup, since a model that
    only scores running text never makes one.
    """

    def __init__(self, snapshot: Snapshot, model: int, order: int, raw_from: int) -> None:
        self._raw_from = raw_from
        self._spare_id = snapshot.last_id(model) + 1  # stands for all higher ones, which it lacks
        self._unread = [
            snapshot.ngrams(model, n, n == 1 or n < raw_from) for n in range(1, order + 1)
        ]
        self._blocks: list[list[Rows]] = [[] for _ in range(order)]

    def load(self) -> None:
        """Read whatever `ngrams` has not read from the snapshot yet."""
        for n in range(1, len(self._blocks) + 1):
            deque(self._read(n), maxlen=0)
        self._unread = [iter(())] * len(self._blocks)

    def _read(self, n: int) -> Iterator[Rows]:
        """Yield the blocks of one order that are still in the snapshot, and keep them."""
        for rows in self._unread[n - 1]:
            self._blocks[n - 1].append(Rows(rows.keys, narrowed(rows.values)))
            yield rows

    def ngrams(self, model: int, n: int, adjusted: bool) -> Iterator[Rows]:
        for rows in chain(self._blocks[n - 1].copy(), self._read(n)):
            values = rows.values if adjusted else rows.values[:1]
            yield Rows(rows.keys, values.astype(np.int64, copy=False))

    @cached_property
    def _unigrams(self) -> Array:
        """Return each id's raw count, and its adjusted one."""
        counts = np.zeros((2, self._spare_id + 1), np.int64)
        for rows in self._blocks[0]:
            counts[:, rows.keys[0]] = rows.values
        return counts

    @cached_property
    def _orders(self) -> list[_Order]:
        unigrams = self._unigrams[int(self._raw_from > 1)]
        orders = [_Order(np.arange(len(unigrams)), unigrams, contexts=1)]
        for blocks in self._blocks[1:]:
            keys = [paired(_rows(orders, rows.keys[:-1]), rows.keys[-1]) for rows in blocks]
            counts = np.concatenate([np.zeros(1, np.int32), *(rows.values[-1] for rows in blocks)])
            orders.append(_Order(np.concatenate([[0], *keys]), counts, len(orders[-1].keys)))
        return orders

    def _rows(self, ngrams: Array) -> Array:
        return _rows(self._orders, np.minimum(ngrams, self._spare_id))

    def levels(self, model: int, windows: Array, raw_from: int) -> list[Level]:
        size, windows = windows.shape[1], np.minimum(windows, self._spare_id)
        # In running text, a window's context is the n-gram just found for the window before it.
        fresh = np.flatnonzero(~continuing(windows))
        rows, first = windows[-1], self._orders[0]
        summary = np.broadcast_to(first.contexts.T, (first.contexts.shape[1], size))
        levels = [Level(1, np.zeros(size, bool), first.counts.take(rows), *summary)]
        for n, order in enumerate(self._orders[1 : len(windows)], 2):
            parents = np.roll(rows, 1)
            parents[fresh] = self._rows(windows[-n:-1].take(fresh, axis=1))
            rows = order.find(parents, windows[-1])
            summary = order.contexts.take(parents, axis=0).T.copy()
            levels.append(Level(n, windows[-n] == NO_ID, order.counts.take(rows), *summary))
        return levels

    def ngram_levels(self, model: int, ngram: tuple[int, ...], raw_from: int) -> list[Level]:
        levels = []
        if max(ngram) > self._spare_id:
            ngram = tuple(min(id, self._spare_id) for id in ngram)
        for n in range(1, len(ngram) + 1):
            parent, row = 0, ngram[-n]
            for place in range(1, n):
                parent, row = row, self._orders[place].find_one(row, ngram[place - n])
            order = self._orders[n - 1]
            counts = self._unigrams[0] if n == raw_from == 1 else order.counts
            levels.append(Level(n, False, counts.item(row), *order.contexts[parent].tolist()))
        return levels

    def counts_after(
        self, model: int, contexts: Sequence[tuple[int, ...]], adjusted: Sequence[bool], ids: Array
    ) -> Array:
        rows = [
            self._orders[len(each)].counts.take(self._rows(after(each, ids))) for each in contexts
        ]
        return np.array(rows, np.int64).reshape(len(contexts), len(ids))

    def followers(self, model: int, contexts: Array, adjusted: bool) -> Followers:
        if not len(contexts):
            ids = np.flatnonzero(self._unigrams[0])
            return Followers(0 * ids, ids, self._unigrams[int(adjusted)].take(ids))
        order = self._orders[len(contexts)]
        first = self._rows(contexts).astype(np.int64) << TOKEN_BITS
        starts, stops = np.searchsorted(order.keys, [first + 1, first + (1 << TOKEN_BITS)])
        rows = ranges(starts, stops - starts)
        places = np.repeat(np.arange(len(first)), stops - starts)
        seen = order.counts.take(rows) > 0
        rows = rows[seen]
        ids = order.keys.take(rows) & _LAST_TOKEN
        return Followers(places[seen], ids, order.counts.take(rows).astype(np.int64))


def _rows(orders: list[_Order], ngrams: Array) -> Array:
    """Return each n-gram's row in its own order, or 0 where it is absent."""
    rows: Array = ngrams[0] if len(ngrams) else np.zeros(ngrams.shape[1], np.int32)
    for order, tokens in zip(orders[1:], ngrams[1:], strict=False):
        rows = order.find(rows, tokens)
    return rows
