"""One model's counts in memory.

An n-gram's row is found by hashing its context's row together with its last token. A unigram's
row is its token's id. Row 0 of every order stands for whatever is absent, and holds zeros.
"""

from collections.abc import Iterator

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
from ngramdb._util.threads import read_ahead
from ngramdb.counting.rows import Rows
from ngramdb.counting.windows import continuing
from ngramdb.smoothing.counts import Level, summaries
from ngramdb.storage.lookup.base import Followers, Lookup
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.tokens.symbols import NO_ID

_ROWS_AT_ONCE = 1 << 17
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

        # Open addressing, with linear probing. Slots are filled in order, so none wraps around.
        self._shift = 64 - (3 * len(keys)).bit_length()
        homes = self._homes(keys[1:])
        order = lexical_order(homes[None])
        steps = np.arange(len(order))
        slots = np.maximum.accumulate(homes[order] - steps) + steps
        self._rows = np.zeros(max(1 << 64 - self._shift, slots.max(initial=0)) + 2, np.int32)
        self._rows[slots] = order + 1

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
    """One model's counts in memory, up to an order, in a store whose ids are all below `ids`.

    It serves one estimator, so it holds adjusted counts below the order `raw_from` and raw ones
    from there up, and the unigrams' raw counts. Ask it only for those.
    """

    def __init__(self, snapshot: Snapshot, model: int, order: int, raw_from: int, ids: int) -> None:
        unigrams = Rows.join(list(snapshot.ngrams(model, 1, adjusted=True)))
        counts = np.zeros((2, ids), np.int64)
        counts[:, unigrams.keys[0]] = unigrams.values
        self._unigrams = counts[0]
        self._orders = [_Order(np.arange(ids), counts[int(raw_from > 1)], contexts=1)]
        for n in range(2, order + 1):
            keys, values = [np.zeros(1, np.int64)], [np.zeros(1, np.int64)]
            with read_ahead(snapshot.ngrams(model, n, adjusted=n < raw_from)) as blocks:
                for rows in blocks:
                    keys.append(paired(self._rows(rows.keys[:-1]), rows.keys[-1]))
                    values.append(rows.values[-1].copy())
            contexts = len(self._orders[-1].keys)
            self._orders.append(_Order(np.concatenate(keys), np.concatenate(values), contexts))

    def _rows(self, ngrams: Array) -> Array:
        """Return each n-gram's row in its own order, or 0 where it is absent."""
        rows: Array = ngrams[0] if len(ngrams) else np.zeros(ngrams.shape[1], np.int32)
        for order, tokens in zip(self._orders[1:], ngrams[1:], strict=False):
            rows = order.find(rows, tokens)
        return rows

    def levels(self, model: int, windows: Array, raw_from: int) -> list[Level]:
        size = windows.shape[1]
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
        for n in range(1, len(ngram) + 1):
            parent, row = 0, ngram[-n]
            for place in range(1, n):
                parent, row = row, self._orders[place].find_one(row, ngram[place - n])
            order = self._orders[n - 1]
            counts = self._unigrams if n == raw_from == 1 else order.counts
            levels.append(Level(n, False, counts.item(row), *order.contexts[parent].tolist()))
        return levels

    def followers(self, model: int, contexts: Array, adjusted: bool) -> Followers:
        order = self._orders[len(contexts)]
        first = self._rows(contexts).astype(np.int64) << TOKEN_BITS
        starts, stops = np.searchsorted(order.keys, [first + 1, first + (1 << TOKEN_BITS)])
        rows = ranges(starts, stops - starts)
        places = np.repeat(np.arange(len(first)), stops - starts)
        seen = (order.counts if len(contexts) else self._unigrams).take(rows) > 0
        rows = rows[seen]
        ids = order.keys.take(rows) & _LAST_TOKEN
        return Followers(places[seen], ids, order.counts.take(rows).astype(np.int64))

    def ngrams(self, model: int, n: int, adjusted: bool) -> Iterator[Rows]:
        order = self._orders[n - 1]
        for start in range(1, len(order.keys), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            keys, tokens = order.keys[rows], np.empty((n, len(order.keys[rows])), np.int32)
            for place in reversed(range(n)):
                tokens[place] = keys & _LAST_TOKEN
                if place:
                    keys = self._orders[place - 1].keys.take(keys >> TOKEN_BITS)
            found = Rows(tokens, order.counts[None, rows])
            # The unigrams have a row for every id of the store, even those of other models.
            yield found if n > 1 else found.where(self._unigrams[rows] > 0)
