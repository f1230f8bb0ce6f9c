"""The trie in which a finished model is built, before it is pruned and written.

Each order's rows are sorted by their words. Every n-gram's prefix and suffix have a row too.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array, group_starts
from ngramdb._util.loops import inner
from ngramdb._util.spool import Workspace
from ngramdb._util.trie import TrieOrder, parents_of
from ngramdb.text.symbols import RESERVED, STOP_ID, UNKNOWN
from ngramdb.text.vocabulary import Vocabulary

UNKNOWN_NUMBER, START_NUMBER, STOP_NUMBER = range(3)

_WORDS_AT_ONCE = 100_000
_ROUNDING = 1e-9
_SPACE = ord(" ")


class TrieWords:
    """A vocabulary's words, numbered `<unk>`, `<s>`, `</s>`, and then in the order of `ids`.

    An export gives `ids` in text order, so that equal models give equal files. `unknown` is
    how `text` spells `<unk>`.
    """

    def __init__(self, vocabulary: Vocabulary, ids: Array, unknown: str = UNKNOWN) -> None:
        self.vocabulary = vocabulary
        self.ids = np.concatenate([list(RESERVED.values()), ids[ids > STOP_ID]])  # by number
        self.numbers = np.zeros(self.ids.max() + 1, np.int32)  # by id
        self.numbers[self.ids] = np.arange(len(self.ids))
        self.text = b"".join([f"{unknown}\n".encode(), *word_lines(vocabulary, self.ids[1:])])
        ends = np.flatnonzero(np.frombuffer(self.text, np.uint8) == ord("\n"))
        self.lengths = np.diff(ends, prepend=-1) - 1  # in bytes
        self.starts = ends - self.lengths
        self.spellings = np.frombuffer(self.text, np.uint8), self.starts, self.lengths

    def __len__(self) -> int:
        return len(self.ids)


def word_lines(vocabulary: Vocabulary, ids: Array) -> Iterator[bytes]:
    """Yield the words that have some ids as UTF-8, one to a line, in blocks of bounded size."""
    for start in range(0, len(ids), _WORDS_AT_ONCE):
        yield "\n".join(vocabulary.decode(ids[start : start + _WORDS_AT_ONCE])).encode() + b"\n"


@inner
def write_words(ngrams: Array, row: int, spellings: Any, out: Array, end: int) -> int:
    """Write an n-gram's words, from `TrieWords.spellings`, with a space after each but the last.

    Return where they end. One more byte is overwritten there.
    """
    text, starts, lengths = spellings
    for column in range(len(ngrams)):
        start, length = starts[ngrams[column, row]], lengths[ngrams[column, row]]
        for i in range(length):
            out[end + i] = text[start + i]
        out[end + length] = _SPACE
        end += length + 1
    return end - 1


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


class FinishedOrder(TrieOrder):
    """The n-grams of one order with their probabilities and weights, which are not logarithms."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.parents, self.suffixes = workspace.column(np.int64), workspace.column(np.int64)
        self.probs = workspace.column(np.float64)
        self.backoffs = workspace.column(np.float64)  # none at the highest order
        self.shares = workspace.column(np.float32)  # if asked for: how often each is a context
        self.counts = workspace.column(np.int64)  # if asked for: how often each was seen
        self._ends = [0]  # of the blocks

    def append(self, parents: Array, words: Array, suffixes: Array) -> Block:
        """Add the rows of some whole contexts, and return their block.

        The caller then appends their probabilities.
        """
        self.append_rows(parents, words)
        self.parents.append(parents)
        self.suffixes.append(suffixes)
        self._ends.append(len(self))
        return Block(slice(*self._ends[-2:]), parents, suffixes, group_starts(parents[None]))

    def append_values(self, probs: Array, shares: Array, counts: Array) -> None:
        """Add the probabilities of the rows that were just added, and how often they occur."""
        self.probs.append(probs)
        self.shares.append(shares)
        self.counts.append(counts)

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in the blocks in which they were added."""
        for rows in self.spans():
            parents = self.parents[rows]
            yield Block(rows, parents, self.suffixes[rows], group_starts(parents[None]))

    def spans(self) -> Iterator[slice]:
        """Yield the range of rows of each block."""
        return (slice(start, stop) for start, stop in pairwise(self._ends))


class NgramTrie:
    """A finished model as sorted columns, which may be on disk.

    `orders[n - 1]` holds the n-grams. A unigram's row is its word's number.
    """

    def __init__(self, workspace: Workspace, words: TrieWords, order: int) -> None:
        self.workspace, self.words = workspace, words
        self.orders = [FinishedOrder(workspace) for _ in range(order)]

    @property
    def sizes(self) -> list[int]:
        """Return the number of n-grams of each order."""
        return list(map(len, self.orders))

    def ngrams(self, n: int, block: Block) -> Array:
        """Return the word numbers of a block's n-grams, with a column for each n-gram."""
        words, rows = [self.orders[n - 1].words[block.rows]], block.parents.take(block.starts)
        for order in reversed(self.orders[: n - 1]):
            words.append(block.spread(order.words.take(rows)))
            rows = order.parents.take(rows)
        return np.array(words[::-1])

    def append(self, ngrams: Array) -> Block:
        """Add sorted n-grams of one order, and return their block.

        They must hold all the followers of their contexts, and the lower orders must be complete.
        """
        n, parents, words = len(ngrams), parents_of(self.orders, ngrams), ngrams[-1]
        suffixes = words * (n > 1)
        if n > 2:
            lower = self.orders[n - 2]
            suffixes = lower.find(lower.suffixes.take(parents), words)
        return self.orders[n - 1].append(parents, words, suffixes)

    def copy_into(
        self, other: "NgramTrie", numbers: Array, wanted: Callable[[int, Block], Array | bool]
    ) -> None:
        """Add the wanted n-grams to a trie that has only unigrams, and give it back-off weights.

        `numbers` has each word's number there, which must rise with its own, or -1 to leave out the
        n-grams that hold it. The suffix of an n-gram that is copied must be wanted too.
        """
        new_rows = self.workspace.column(np.int64)
        new_rows.append(numbers)
        for n, (old, new) in enumerate(zip(self.orders[1:], other.orders[1:], strict=True), 2):
            lower_rows, new_rows = new_rows, self.workspace.column(np.int64)
            for block in old.blocks():
                parents, words = lower_rows.take(block.parents), numbers.take(old.words[block.rows])
                kept = (parents >= 0) & (words >= 0) & wanted(n, block)
                new_rows.append(np.where(kept, len(new) + np.cumsum(kept) - 1, -1))
                if kept.any():
                    new.append(parents[kept], words[kept], lower_rows.take(block.suffixes[kept]))
                    columns = old.probs, old.shares, old.counts
                    new.append_values(*(column[block.rows][kept] for column in columns))
        other.renormalise()

    def renormalise(self) -> None:
        """Set the back-off weights so that every context's probabilities sum to 1.

        Where no weight can do that, the context's own probabilities are rescaled. Those of a
        quantised model may add up to more than 1, and then leave as much as they were over.
        """
        for lower, order in pairwise(self.orders):
            lower.backoffs = self.workspace.column(np.float64, len(lower), 1)
            for block in order.blocks():
                probs = order.probs[block.rows]
                left, room = block.rest(probs), block.rest(lower.probs.take(block.suffixes))
                has_room = room > 1e-15  # which a context that lists every word lacks
                wanted = np.abs(left) / (1 - np.minimum(left, 0)) * has_room
                if (is_off := (np.abs(wanted - left) > _ROUNDING) & (left < 1)).any():
                    scales = np.divide(1 - wanted, 1 - left, out=np.ones(len(left)), where=is_off)
                    rows = np.arange(block.rows.start, block.rows.stop)
                    order.probs.put(rows, probs * block.spread(scales))
                weights = wanted / np.where(has_room, room, 1)
                lower.backoffs.put(block.parents.take(block.starts), weights)
