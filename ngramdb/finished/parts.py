"""What each model of a mixture adds to a trie: its n-grams, and then their probabilities."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ngramdb._util.arrays import Array, group_starts
from ngramdb.counting.rows import Rows
from ngramdb.finished.columns import Column
from ngramdb.finished.contents import Counts, Listed
from ngramdb.finished.listing import as_integers, as_logs
from ngramdb.finished.trie import Block, NgramTrie
from ngramdb.finished.words import START_NUMBER, STOP_NUMBER, UNKNOWN_NUMBER
from ngramdb.smoothing.counts import Level, summaries
from ngramdb.tokens.symbols import NO_ID, RESERVED, UNKNOWN_ID


class Part(ABC):
    """One model's share in building a trie.

    A part is asked about every n-gram of the trie, whether it listed that n-gram or another part
    did. It gets back the values that it listed with the n-gram, or else zeros.
    """

    width: ClassVar[int]  # how many values the part lists with each n-gram
    complete: ClassVar[bool]  # whether it lists the prefix and suffix of each of its n-grams

    def __init__(self, order: int, weight: float, trie: NgramTrie) -> None:
        self.order, self.weight, self.words = order, weight, trie.words
        workspace = trie.workspace
        self._workspace = workspace
        self._probs: dict[int, Column] = defaultdict(lambda: workspace.column(np.float64))

    @abstractmethod
    def listed(self) -> Iterator[Rows]:
        """Yield the part's n-grams of all orders as word numbers, each with `width` values."""

    def probabilities(self, ngrams: Array, block: Block, values: Array, is_highest: bool) -> Array:
        """Return the probability of each n-gram in a block. Call it on blocks in trie order."""
        n = len(ngrams)
        lower = self._probs[n - 1].take(block.suffixes) if n > 1 else None
        if lower is None or n <= self.order:
            probs = self._smoothed(ngrams, block, values, lower)
        else:
            probs = lower
        probs[ngrams[-1] == START_NUMBER] = 0
        if not is_highest:
            self._probs[n].append(probs)
        return probs

    @abstractmethod
    def _smoothed(self, ngrams: Array, block: Block, values: Array, lower: Array | None) -> Array:
        """Return the probabilities of a block's n-grams, given those of their suffixes.

        The unigrams come in a single block, for which `lower` is None.
        """

    @abstractmethod
    def backoffs(self, n: int) -> Column:
        """Return the back-off weights of order n. Call it after all blocks of order n + 1."""

    @abstractmethod
    def shares(self, ngrams: Array, block: Block, values: Array, probs: Array) -> Array:
        """Return, for each n-gram, the share of all places in a text that have it as context."""

    @abstractmethod
    def counts(self, values: Array) -> Array:
        """Return how often the part has seen each n-gram."""


class CountedPart(Part):
    """Turns a model's counts into probabilities and back-off weights.

    It lists two values with each n-gram: the count that its estimator takes, and the raw count.
    """

    width, complete = 2, True

    def __init__(self, model: Counts, trie: NgramTrie) -> None:
        super().__init__(model.order, model.weight, trie)
        self._model = model
        self._backoffs: dict[int, Column] = {}

    def listed(self) -> Iterator[Rows]:
        for n in range(1, self.order + 1):
            yield from self.listed_of_order(n)

    def listed_of_order(self, n: int) -> Iterator[Rows]:
        """Yield the part's n-grams of one order, sorted by their ids in the store."""
        for rows in self._model.ngrams(n, self._model.estimator.is_adjusted(n)):
            yield Rows(self.words.numbers.take(rows.keys), rows.values[[-1, 0]])

    def _smoothed(self, ngrams: Array, block: Block, values: Array, lower: Array | None) -> Array:
        n, counts, estimator = len(ngrams), values[0], self._model.estimator
        if lower is None:
            lower = np.full(len(counts), 1 / estimator.vocab_size)
        contexts = Level(n, False, 0, *summaries(counts, block.starts))
        if estimator.weighs_contexts:
            seen = np.flatnonzero(counts)
            starts = group_starts(block.parents.take(seen)[None])
            contexts.weights = np.zeros((2, len(block.starts)))
            if len(seen):
                weights = estimator.weigh_contexts(n, counts[seen], lower[seen], starts)
                contexts.weights[:, contexts.total > 0] = weights
        if n > 1:
            weights = np.ones(len(block.starts)) * estimator.step(contexts)[1]
            self.backoffs(n - 1).put(block.parents.take(block.starts), weights)
        summary = contexts.total, contexts.followers, contexts.once, contexts.twice
        level = Level(n, False, counts, *map(block.spread, summary))
        if estimator.weighs_contexts:
            level.weights = block.spread(contexts.weights)
        return np.asarray(estimator.probability([level], lower))

    def backoffs(self, n: int) -> Column:
        if n not in self._backoffs:
            self._backoffs[n] = self._workspace.column(np.float64, len(self._probs[n]), 1)
        return self._backoffs[n]

    def shares(self, ngrams: Array, block: Block, values: Array, probs: Array) -> Array:
        counts: Array = values[1].astype(float)
        if len(ngrams) == 1:
            counts[START_NUMBER] = self._model.sentences
        return counts / self._model.tokens

    def counts(self, values: Array) -> Array:
        return np.asarray(values[1])


class ListedPart(Part):
    """Copies a finished model's probabilities, and backs off for the n-grams that it lacks.

    It lists three values with each n-gram: a 1, and the two logarithms from `as_integers`.
    """

    width, complete = 3, False

    def __init__(self, model: Listed, trie: NgramTrie) -> None:
        super().__init__(model.order, model.weight, trie)
        self._listing, self._over_union = model.listing(), model.over_union
        workspace = trie.workspace
        self._backoffs: dict[int, Column] = defaultdict(lambda: workspace.column(np.float64))
        self._shares: dict[int, Column] = defaultdict(lambda: workspace.column(np.float64))
        self._foreign = np.zeros(len(self.words), bool)  # the words that only other parts know
        self._lists_unknown = False  # in longer n-grams, which then stand for foreign words too

    def listed(self) -> Iterator[Rows]:
        ids = self.words.vocabulary.encode([*RESERVED, *self._listing.words])
        numbers = self.words.numbers.take(np.concatenate([[NO_ID], ids]))  # by the listing's ids
        for entries in self._listing.entries():
            if len(entries.ngrams) <= self.order:
                self._lists_unknown |= len(entries.ngrams) > 1 and UNKNOWN_ID in entries.ngrams
                values = np.vstack([np.ones(len(entries.probs), int), as_integers(entries)])
                yield Rows(numbers.take(entries.ngrams), values)

    def _smoothed(self, ngrams: Array, block: Block, values: Array, lower: Array | None) -> Array:
        n, absent = len(ngrams), values[0] == 0
        probs, backoffs = (10**logs for logs in as_logs(values[1:]))
        if lower is None:
            self._foreign = absent
            probs[UNKNOWN_NUMBER] /= 1 + np.count_nonzero(absent)
            probs[absent], backoffs[absent] = probs[UNKNOWN_NUMBER], backoffs[UNKNOWN_NUMBER]
        else:
            probs[absent] = self._backoffs[n - 1].take(block.parents[absent]) * lower[absent]
            if self._over_union and self._lists_unknown:
                unusual = self._foreign.take(ngrams).any(axis=0) | (ngrams[-1] == UNKNOWN_NUMBER)
                probs[unusual], _ = self._over_union(self.words.ids.take(ngrams[:, unusual]))
        if n < self.order:
            self._backoffs[n].append(backoffs)
        return np.asarray(probs)

    def backoffs(self, n: int) -> Column:
        return self._backoffs[n]

    def shares(self, ngrams: Array, block: Block, values: Array, probs: Array) -> Array:
        """Estimate the shares by the chain rule. A sentence starts as often as one ends."""
        n, shares = len(ngrams), probs.copy()
        if n == 1:
            shares[START_NUMBER] = probs[STOP_NUMBER]
        else:
            shares *= self._shares[n - 1].take(block.parents)
        self._shares[n].append(shares)
        return shares

    def counts(self, values: Array) -> Array:
        """Return 2 for each listed n-gram: its count is unknown, but taken to be above 1."""
        return np.asarray(2 * values[0])
