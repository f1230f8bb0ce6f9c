"""One order of a trie of n-grams, as sorted columns that may be on disk.

An n-gram's row is found by a binary search among the followers of its context, whose own row in
the order below is called its parent. A unigram's row is its word.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ngramdb._util.arrays import Array, group_numbers, group_starts
from ngramdb._util.loops import loop, prefetch, u64
from ngramdb._util.sorter import KeyedRows
from ngramdb._util.spool import Workspace
from ngramdb.errors import DamageError

_SEARCHES_AT_ONCE = 256


class TrieOrder:
    """The n-grams of one order, sorted by their words. Subclasses add the columns of values.

    `size` and `contexts` say how many rows it and the order below will have, if that is known.
    """

    def __init__(self, workspace: Workspace, size: int = 0, contexts: int = 0) -> None:
        self._workspace = workspace
        self.words = workspace.column(np.int32, size=size)  # the last of each n-gram
        # Where each parent's followers start, and then where those of the last one end.
        row_type = np.int32 if 0 < size < 1 << 31 else np.int64
        self._starts = workspace.column(row_type, 1, size=contexts + 1)

    def __len__(self) -> int:
        return len(self.words)

    def append_rows(self, parents: Array, words: Array) -> None:
        """Add all the followers of some more contexts, in order.

        Raise DamageError otherwise, since the search trusts these columns.
        """
        if parents[0] < len(self._starts) - 1 or (parents[1:] < parents[:-1]).any():
            raise DamageError("the store is damaged: an n-gram's context is missing; run check")
        end, step = int(parents[-1]) + 1, self._workspace.block_rows
        for first in range(len(self._starts) - 1, end, step):
            stop = min(first + step, end)
            before, through = parents.searchsorted([first, stop])
            followers = np.bincount(parents[before:through] - first, minlength=stop - first)
            self._starts.append(len(self) + before + followers.cumsum())
        self.words.append(words)

    def followers(self, parents: Array) -> tuple[Array, Array]:
        """Return the row of each context's first follower, and the row after its last."""
        last = len(self._starts) - 1
        parents = np.minimum(parents, last)
        return self._starts.take(parents), self._starts.take(np.minimum(parents + 1, last))

    def followers_of_one(self, parent: int) -> range:
        """Return the rows of one context's followers."""
        starts = self._starts.view().data
        return range(starts[parent], starts[parent + 1]) if parent + 1 < len(starts) else range(0)

    def nearby(self, parents: Array) -> Iterator[Array | slice]:
        """Yield the places among `parents` of each group whose followers lie close together."""
        if self._workspace.has_spilled:
            yield from self.words.nearby(parents + self.followers(parents)[0].astype(np.int64))
        else:
            yield slice(None)

    def find(self, parents: Array, words: Array) -> Array:
        """Return the row of each n-gram, given its parent and last word, or 0 if it is absent."""
        # A loop is compiled anew for each type.
        parents, words = np.ascontiguousarray(parents, int), np.ascontiguousarray(words, np.int32)
        rows = np.empty(len(words), int)
        sizes, pending = np.empty(_SEARCHES_AT_ONCE, int), np.empty(_SEARCHES_AT_ONCE, int)
        for places in self.nearby(parents):
            found, columns = rows[places], (self._starts.view(), self.words.view())
            _search(found, parents[places], words[places], *columns, sizes, pending, 63)
            rows[places] = found
        return rows

    def find_one(self, parent: int, word: int) -> int:
        """Return the row of one n-gram, or 0 if it is absent."""
        rows, words = self.followers_of_one(parent), self.words.view().data
        row = bisect_left(words, word, rows.start, rows.stop)
        return row if row < rows.stop and words[row] == word else 0


def rows_of(orders: Sequence[TrieOrder], ngrams: Array) -> Array:
    """Return each n-gram's row in its own order, or 0 where it is absent or has no words."""
    rows: Array = ngrams[0] if len(ngrams) else np.zeros(ngrams.shape[1], np.int64)
    for order, words in zip(orders[1:], ngrams[1:], strict=False):
        rows = order.find(rows, words)
    return rows


def parents_of(orders: Sequence[TrieOrder], ngrams: Array) -> Array:
    """Return the parent of each of some sorted n-grams, looking each context up once."""
    starts = group_starts(ngrams[:-1])
    contexts = ngrams[:-1].take(starts, axis=1)
    return rows_of(orders, contexts).take(group_numbers(starts, ngrams.shape[1]))


def whole_contexts(blocks: Iterable[KeyedRows], size: int) -> Iterator[KeyedRows]:
    """Cut sorted rows into blocks of about `size`, without splitting any context's followers."""
    pending: list[KeyedRows] = []
    for block in blocks:
        pending.append(block)
        if sum(map(len, pending)) >= size:
            rows, done = KeyedRows.join(pending), 0
            starts = group_starts(rows.keys[:-1])
            for cut in starts[group_starts(starts[None] // size)][1:].tolist():
                yield rows[done:cut]
                done = cut
            pending = [rows[done:]]
    if pending:
        yield KeyedRows.join(pending)


@loop(microseconds=3)
def _search(
    rows: Array,
    parents: Array,
    words: Array,
    starts: Array,
    held: Array,
    sizes: Array,
    pending: Array,
    sign: int,
) -> None:
    """Set `rows` to where each word is held among its parent's followers, or to 0.

    A group of searches take each step together and without a branch, so that their cache misses
    overlap. `sign` is 63: as a constant, the compiler would turn the shift back into a branch.
    """
    last, group = len(starts) - 1, len(sizes)
    for first in range(0, len(rows), group):
        count = unfinished = min(group, len(rows) - first)
        for k in range(count):
            i = u64(first + k)
            low = starts[u64(min(parents[i], last))]
            size = starts[u64(min(parents[i] + 1, last))] - low
            rows[i], sizes[k], pending[k] = low * (size > 0), size, k
            prefetch(starts, parents[u64(min(first + k + 32, len(rows) - 1))])
            prefetch(held, low + (size >> 1))
        while unfinished:
            listed, unfinished = unfinished, 0
            for place in range(listed):
                pending[u64(unfinished)] = k = pending[place]
                unfinished += sizes[u64(k)] > 1
            for _ in range(3):
                for place in range(unfinished):
                    k = pending[place]
                    i, half = u64(first + k), sizes[u64(k)] >> 1
                    low = rows[i] + (half & (held[u64(rows[i] + half)] - words[i] - 1) >> sign)
                    rows[i], sizes[u64(k)] = low, sizes[u64(k)] - half
                    prefetch(held, low + (half >> 1))
        for k in range(count):
            i = u64(first + k)
            rows[i] *= (held[u64(rows[i])] == words[i]) & (sizes[k] > 0)
