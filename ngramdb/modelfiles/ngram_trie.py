"""The trie in which a finished model is built, before it is pruned, written or hashed.

Each order's rows are sorted by their words. Every n-gram's prefix and suffix have a row too.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import TOKEN_BITS, Array, group_numbers, group_starts, log10s, paired
from ngramdb._util.spool import Workspace
from ngramdb.modelfiles.tables import Entries, NgramListing
from ngramdb.text.symbols import RESERVED, STOP_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.text.vocabulary import Vocabulary

UNKNOWN_NUMBER, START_NUMBER, STOP_NUMBER = range(3)

_WORDS_AT_ONCE = 100_000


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

    def __len__(self) -> int:
        return len(self.ids)


def word_lines(vocabulary: Vocabulary, ids: Array) -> Iterator[bytes]:
    """Yield the words that have some ids as UTF-8, one to a line, in blocks of bounded size."""
    for start in range(0, len(ids), _WORDS_AT_ONCE):
        yield "\n".join(vocabulary.decode(ids[start : start + _WORDS_AT_ONCE])).encode() + b"\n"


_LAST_WORD = (1 << TOKEN_BITS) - 1
_ROUNDING = 1e-9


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
        self.shares = workspace.column(np.float32)  # if asked for: how often each is a context
        self.counts = workspace.column(np.int64)  # if asked for: how often each was seen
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

    def append_values(self, probs: Array, shares: Array, counts: Array) -> None:
        """Add the probabilities of the rows that were just added, and how often they occur."""
        self.probs.append(probs)
        self.shares.append(shares)
        self.counts.append(counts)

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
                parents, words = lower_rows.take(block.parents), numbers.take(old.last_words(block))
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
                has_room = (
                    room > 1e-15
                )  # where every word is listed, there is nothing to back off to
                wanted = np.where(left < 0, -left / (1 - left), left) * has_room
                if (is_off := (np.abs(wanted - left) > _ROUNDING) & (left < 1)).any():
                    scales = np.divide(1 - wanted, 1 - left, out=np.ones(len(left)), where=is_off)
                    rows = np.arange(block.rows.start, block.rows.stop)
                    order.probs.put(rows, probs * block.spread(scales))
                weights = wanted / np.where(has_room, room, 1)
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
