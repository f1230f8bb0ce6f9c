"""A finished back-off model on disk, on its way to being pruned and written.

Each order's rows are sorted by their words. Every n-gram's prefix and suffix have a row too.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import TOKEN_BITS, Array, group_numbers, group_starts, paired
from ngramdb.finished.columns import Workspace
from ngramdb.finished.words import ExportWords

_LAST_WORD = (1 << TOKEN_BITS) - 1


class Block(NamedTuple):
    """Consecutive rows of one order, with all the followers of their contexts."""

    rows: slice
    parents: Array  # the rows of their contexts, in the order below
    suffixes: Array  # the rows of their suffixes, in the order below
    starts: Array  # where each context's followers begin

    def spread(self, of_contexts: Array) -> Array:
        """A value for each context, repeated for each of its followers."""
        return np.repeat(of_contexts, np.diff(self.starts, append=len(self.parents)), axis=-1)

    def rest(self, probabilities: Array) -> Array:
        """What each context leaves, once its followers have these probabilities."""
        return np.asarray(1 - np.add.reduceat(probabilities, self.starts))


class TrieOrder:
    """The columns of one order. Probabilities and weights are plain, not logarithms."""

    def __init__(self, workspace: Workspace) -> None:
        self.keys = workspace.column(np.int64)  # the context's row, and the last word
        self.suffixes = workspace.column(np.int64)
        self.probs = workspace.column(np.float64)
        self.backoffs = workspace.column(np.float64)  # none at the highest order
        self.shares = workspace.column(np.float32)  # how often it occurs, if it may be a context
        self.counts = workspace.column(np.int64)  # like the shares, only for pruning
        self._ends = [0]  # of the blocks

    def __len__(self) -> int:
        return len(self.keys)

    def append(self, parents: Array, words: Array, suffixes: Array) -> Block:
        """Add the rows of some whole contexts. The caller adds their values."""
        self.keys.append(paired(parents, words))
        self.suffixes.append(suffixes)
        self._ends.append(len(self))
        return Block(slice(*self._ends[-2:]), parents, suffixes, group_starts(parents[None]))

    def blocks(self) -> Iterator[Block]:
        for rows in self.spans():
            parents = self.keys[rows] >> TOKEN_BITS
            yield Block(rows, parents, self.suffixes[rows], group_starts(parents[None]))

    def spans(self) -> Iterator[slice]:
        """The rows of each block."""
        return (slice(start, stop) for start, stop in pairwise(self._ends))

    def last_words(self, block: Block) -> Array:
        return self.keys[block.rows] & _LAST_WORD


class NgramTrie:
    """`orders[n - 1]` holds the n-grams. A unigram's row is its word's number."""

    def __init__(self, workspace: Workspace, words: ExportWords, order: int) -> None:
        self.workspace, self.words = workspace, words
        self.orders = [TrieOrder(workspace) for _ in range(order)]

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.orders))

    def ngrams(self, n: int, block: Block) -> Array:
        """The words of a block's rows."""
        words, rows = [self.orders[n - 1].last_words(block)], block.parents
        for order in reversed(self.orders[: n - 1]):
            keys = order.keys.take(rows)
            words.append(keys & _LAST_WORD)
            rows = keys >> TOKEN_BITS
        return np.array(words[::-1])

    def append(self, ngrams: Array) -> Block:
        """Add sorted n-grams that have whole contexts, once the orders below are complete."""
        n = len(ngrams)
        if n == 1:
            return self.orders[0].append(0 * ngrams[0], ngrams[0], 0 * ngrams[0])
        starts = group_starts(ngrams[:-1])
        contexts = ngrams[:-1].take(starts, axis=1)
        rows = contexts[0]
        for order, words in zip(self.orders[1:], contexts[1:], strict=False):
            rows = order.keys.rows_of(paired(rows, words))
        owners, lower, suffixes = (
            group_numbers(starts, ngrams.shape[1]),
            self.orders[n - 2],
            ngrams[-1],
        )
        if n > 2:
            suffixes = lower.keys.rows_of(
                paired(lower.suffixes.take(rows).take(owners), ngrams[-1])
            )
        return self.orders[n - 1].append(rows.take(owners), ngrams[-1], suffixes)

    def renormalise(self) -> None:
        """Work out the back-off weights that make every context sum to 1."""
        for lower, order in pairwise(self.orders):
            lower.backoffs = self.workspace.column(np.float64, len(lower), 1)
            for block in order.blocks():
                left, room = (
                    block.rest(order.probs[block.rows]),
                    block.rest(lower.probs.take(block.suffixes)),
                )
                # Where every word is listed, there is nothing to back off to.
                weights = np.maximum(left, 0) / np.where(room > 1e-15, room, np.inf)
                lower.backoffs.put(block.parents.take(block.starts), weights)
