"""The trie in which a finished model is built, before it is pruned, written or hashed.

Each order's rows are sorted by their words. Every n-gram's prefix and suffix have a row too.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import TOKEN_BITS, Array, group_numbers, group_starts, log10s, paired
from ngramdb.finished.columns import Workspace
from ngramdb.finished.listing import Entries, NgramListing
from ngramdb.finished.words import TrieWords
from ngramdb.tokens.symbols import RESERVED, UNKNOWN_ID

_LAST_WORD = (1 << TOKEN_BITS) - 1


class Block(NamedTuple):
    """Consecutive rows of one order, which hold all the followers of their contexts."""

    rows: slice
    parents: Array  # the rows of their contexts, in the order below
    suffixes: Array  # the rows of their suffixes, in the order below
    starts: Array  # where each context's followers begin

    def spread(self, of_contexts: Array) -> Array:
        """Repeat each context's value once for each of its followers."""
        return np.repeat(of_contexts, np.diff(self.starts, append=len(self.parents)), axis=-1)

    def rest(self, probabilities: Array) -> Array:
        """Return the probability that each context has left after its followers have these."""
        return np.asarray(1 - np.add.reduceat(probabilities, self.starts))


class TrieOrder:
    """The n-grams of one order, in columns. Probabilities and weights are not logarithms."""

    def __init__(self, workspace: Workspace) -> None:
        self.keys = workspace.column(np.int64)  # the context's row, and the last word
        self.suffixes = workspace.column(np.int64)
        self.probs = workspace.column(np.float64)
        self.backoffs = workspace.column(np.float64)  # none at the highest order
        self.shares = workspace.column(np.float32)  # for pruning: how often each is a context
        self.counts = workspace.column(np.int64)  # for pruning: how often each was seen
        self._ends = [0]  # of the blocks

    def __len__(self) -> int:
        return len(self.keys)

    def append(self, parents: Array, words: Array, suffixes: Array) -> Block:
        """Add the rows of some whole contexts, and return their block.

        The caller then appends their probabilities.
        """
        self.keys.append(paired(parents, words))
        self.suffixes.append(suffixes)
        self._ends.append(len(self))
        return Block(slice(*self._ends[-2:]), parents, suffixes, group_starts(parents[None]))

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in the blocks in which they were added."""
        for rows in self.spans():
            parents = self.keys[rows] >> TOKEN_BITS
            yield Block(rows, parents, self.suffixes[rows], group_starts(parents[None]))

    def spans(self) -> Iterator[slice]:
        """Yield the range of rows of each block."""
        return (slice(start, stop) for start, stop in pairwise(self._ends))

    def last_words(self, block: Block) -> Array:
        """Return the number of the last word of each n-gram in a block."""
        return self.keys[block.rows] & _LAST_WORD


class NgramTrie:
    """A finished model as sorted columns, which may be on disk.

    `orders[n - 1]` holds the n-grams. A unigram's row is its word's number.
    """

    def __init__(self, workspace: Workspace, words: TrieWords, order: int) -> None:
        self.workspace, self.words = workspace, words
        self.orders = [TrieOrder(workspace) for _ in range(order)]

    @property
    def sizes(self) -> list[int]:
        """Return the number of n-grams of each order."""
        return list(map(len, self.orders))

    def ngrams(self, n: int, block: Block) -> Array:
        """Return the word numbers of a block's n-grams, with a column for each n-gram."""
        words, rows = [self.orders[n - 1].last_words(block)], block.parents
        for order in reversed(self.orders[: n - 1]):
            keys = order.keys.take(rows)
            words.append(keys & _LAST_WORD)
            rows = keys >> TOKEN_BITS
        return np.array(words[::-1])

    def append(self, ngrams: Array) -> Block:
        """Add sorted n-grams of one order, and return their block.

        They must hold all the followers of their contexts, and the lower orders must be complete.
        """
        n = len(ngrams)
        if n == 1:
            return self.orders[0].append(0 * ngrams[0], ngrams[0], 0 * ngrams[0])
        starts = group_starts(ngrams[:-1])
        contexts = ngrams[:-1].take(starts, axis=1)
        rows = contexts[0]
        for order, words in zip(self.orders[1:], contexts[1:], strict=False):
            rows = order.keys.rows_of(paired(rows, words))
        owners = group_numbers(starts, ngrams.shape[1])
        suffixes = ngrams[-1]
        if n > 2:
            lower = self.orders[n - 2]
            suffixes = lower.keys.rows_of(
                paired(lower.suffixes.take(rows).take(owners), ngrams[-1])
            )
        return self.orders[n - 1].append(rows.take(owners), ngrams[-1], suffixes)

    def renormalise(self) -> None:
        """Set the back-off weights so that every context's probabilities sum to 1."""
        for lower, order in pairwise(self.orders):
            lower.backoffs = self.workspace.column(np.float64, len(lower), 1)
            for block in order.blocks():
                left = block.rest(order.probs[block.rows])
                room = block.rest(lower.probs.take(block.suffixes))
                # Where every word is listed, there is nothing to back off to.
                weights = np.maximum(left, 0) / np.where(room > 1e-15, room, np.inf)
                lower.backoffs.put(block.parents.take(block.starts), weights)


class TrieListing(NgramListing):
    """The n-grams of a trie, as a listing."""

    def __init__(self, trie: NgramTrie) -> None:
        self._trie, self.order = trie, len(trie.orders)

    @property
    def words(self) -> list[str]:
        return self._trie.words.vocabulary.decode(self._trie.words.ids[len(RESERVED) :])

    def entries(self) -> Iterator[Entries]:
        for n, order in enumerate(self._trie.orders, 1):
            for block in order.blocks():
                probs = log10s(order.probs[block.rows])
                backoffs = np.zeros(len(probs))
                if n < self.order:
                    backoffs = log10s(order.backoffs[block.rows])
                yield Entries(self._trie.ngrams(n, block) + UNKNOWN_ID, probs, backoffs)
