"""One order of a trie of n-grams, as sorted columns that may be on disk.

An n-gram's row is found by a binary search among the followers of its context, whose own row in
the order below is called its parent. A unigram's row is its word.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ngramdb._util.arrays import Array, group_numbers, group_starts
from ngramdb._util.loops import loop, u64
from ngramdb._util.sorter import Rows
from ngramdb._util.spool import Workspace

_SEARCHES_AT_ONCE = 512


class TrieOrder:
    """The n-grams of one order, sorted by their words. Subclasses add the columns of values.

    `size` and `contexts` say how many rows it and the order below will have, if that is known.
    """

    def __init__(self, workspace: Workspace, size: int = 0, contexts: int = 0) -> None:
        self._block_rows = workspace.block_rows
        self.words = workspace.column(np.int32, size=size)  # the last of each n-gram
        # Where each parent's followers start, and then where those of the last one end.
        row_type = np.int32 if 0 < size < 1 << 31 else np.int64
        self._starts = workspace.column(row_type, 1, size=contexts + 1)

    def __len__(self) -> int:
        return len(self.words)

    def append_rows(self, parents: Array, words: Array) -> None:
        """Add all the followers of some more contexts, in order."""
        end = int(parents[-1]) + 1
        for first in range(len(self._starts) - 1, end, self._block_rows):
            stop = min(first + self._block_rows, end)
            before, through = parents.searchsorted([first, stop])
            followers = np.bincount(parents[before:through] - first, minlength=stop - first)
            self._starts.append(len(self) + before + followers.cumsum())
        self.words.append(words)

    def followers(self, parents: Array) -> tuple[Array, Array]:
        """Return the row of each context's first follower, and the row after its last."""
        last = len(self._starts) - 1
        parents = np.minimum(parents, last)
        return self._starts.take(parents), self._starts.take(np.minimum(parents + 1, last))

    def find(self, parents: Array, words: Array) -> Array:
        """Return the row of each n-gram, given its parent and last word, or 0 if it is absent."""
        (starts, stops), rows = self.followers(parents), np.empty(len(words), np.int64)
        for places in self.words.nearby(starts):
            found, scratch = rows[places], np.empty((3, _SEARCHES_AT_ONCE), np.int64)
            sought = np.ascontiguousarray(words[places], np.int32)
            _search(found, starts[places], stops[places], sought, self.words.view(), *scratch)
            rows[places] = found
        return rows

    def find_one(self, parent: int, word: int) -> int:
        """Return the row of one n-gram, or 0 if it is absent."""
        starts, words = self._starts.view().data, self.words.view().data
        if parent + 1 >= len(starts):
            return 0
        row = bisect_left(words, word, starts[parent], stop := starts[parent + 1])
        return row if row < stop and words[row] == word else 0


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


def whole_contexts(blocks: Iterable[Rows], size: int) -> Iterator[Rows]:
    """Cut sorted rows into blocks of about `size`, without splitting any context's followers."""
    pending: list[Rows] = []
    for block in blocks:
        rows, done = Rows.join([*pending, block]), 0
        starts = group_starts(rows.keys[:-1])
        for cut in [*starts[group_starts(starts[None] // size)].tolist(), int(starts[-1])]:
            if cut > done:
                yield rows[done:cut]
                done = cut
        pending = [rows[done:]]
    yield from pending


@loop(microseconds=2)
def _search(
    rows: Array,
    starts: Array,
    stops: Array,
    words: Array,
    held: Array,
    places: Array,
    lows: Array,
    sizes: Array,
) -> None:
    """Set `rows` to where each word is held between its start and stop, or to 0.

    Many searches take a step in turn, with no branch, so that their cache misses overlap.
    """
    for first in range(0, len(rows), len(places)):
        end, count = min(first + len(places), len(rows)), u64(0)
        for i in range(first, end):
            place = u64(i)
            low, size = starts[place], stops[place] - starts[place]
            rows[place] = low * (size > 0)
            places[count], lows[count], sizes[count] = place, low, size
            count += u64(size > 1)
        while count:
            unfinished = u64(0)
            for k in range(count):
                place, low, size = u64(places[k]), lows[k], sizes[k]
                word = words[place]
                for _ in range(2):
                    half = size >> 1
                    low += half * (held[u64(low + half)] <= word)
                    size -= half
                rows[place] = low
                places[unfinished], lows[unfinished], sizes[unfinished] = place, low, size
                unfinished += u64(size > 1)
            count = unfinished
        for i in range(first, end):
            place = u64(i)
            rows[place] *= (held[u64(rows[place])] == words[place]) & (stops[place] > starts[place])
