"""Finding a store's short documents, whole, within the documents of a query."""

from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.documents.rows import bounds
from ngramdb.search.substrings import StretchHashes
from ngramdb.search.windows import Windows

_TOKENS_AT_ONCE = 500_000


class Short(NamedTuple):
    """Some short documents: their ids end to end, and each one's size and first sentence."""

    ids: Array
    sizes: Array
    sentences: Array


class ShortDocuments:
    """A search of some documents, whose `ids` have `owners`, for the short ones that it is given.

    Attributes:
        depth: How many more matches cover each place than cover the place before it.
        longest: For each document, its longest match's length, start, text and sentence.
    """

    def __init__(self, ids: Array, owners: Array, documents: int, hashes: StretchHashes) -> None:
        self._ids, self._owners, self._hashes = ids, owners, hashes
        self.depth = np.zeros(len(ids) + 1, np.int32)
        self.longest = np.zeros((4, documents), np.int64)
        self._waiting: list[tuple[Array, ...]] = []
        self._tokens = 0

    def add(self, short: Short, text: int) -> None:
        """Add some documents of the text with this number. They are looked for many at a time."""
        self._waiting.append((*short, np.full(len(short.sizes), text)))
        self._tokens += len(short.ids) + 100  # which stands for the arrays' own size
        if self._tokens > _TOKENS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        """Look for the documents that are waiting."""
        if not self._waiting:
            return
        ids, sizes, sentences, texts = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._tokens = [], 0
        firsts, hashes = bounds(sizes)[:-1], StretchHashes(ids)
        for length in np.unique(sizes[sizes <= len(self._ids)]).tolist():
            windows = Windows(ids, hashes, firsts[sizes == length], length)
            starts, kinds = windows.find(self._ids, self._hashes, 0)
            inside = self._owners.take(starts) == self._owners.take(starts + length - 1)
            starts, kinds = starts[inside], kinds[inside]
            self.depth[starts] += 1
            self.depth[starts + length] -= 1
            owners, earliest = np.unique(self._owners.take(starts), return_index=True)
            which = firsts.searchsorted(windows.examples.take(kinds.take(earliest)))
            found = [np.full(len(owners), length), starts[earliest], texts[which], sentences[which]]
            longer = length > self.longest[0].take(owners)
            self.longest[:, owners[longer]] = np.array(found)[:, longer]
