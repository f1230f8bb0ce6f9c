"""What each model of an export adds to the trie: its n-grams, and then their probabilities."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ngramdb._util.arrays import Array, group_starts
from ngramdb.counting.rows import Rows
from ngramdb.errors import ModelError, require
from ngramdb.finished.columns import Column, Workspace
from ngramdb.finished.listing import NgramListing
from ngramdb.finished.trie import Block
from ngramdb.finished.words import START_NUMBER, STOP_NUMBER, UNKNOWN_NUMBER, ExportWords
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.imported import ImportedModel
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.widened import Widened
from ngramdb.messages import option
from ngramdb.smoothing.counts import Level, summaries
from ngramdb.smoothing.registry import names_with
from ngramdb.storage.lookup.imported import as_integers, as_logs
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.tokens.symbols import NO_ID, RESERVED, UNKNOWN_ID


class Part(ABC):
    """It is asked about every n-gram of the trie, whether it listed it or another part did."""

    width: ClassVar[int]  # how many values it lists for an n-gram; they are 0 for the others
    complete: ClassVar[bool]  # it lists the prefix and suffix of whatever it lists

    def __init__(self, words: ExportWords, workspace: Workspace, order: int) -> None:
        self.words, self.order = words, order
        self._workspace = workspace
        self._probs: dict[int, Column] = defaultdict(lambda: workspace.column(np.float64))

    @abstractmethod
    def listed(self) -> Iterator[Rows]:
        """Its n-grams of all orders, by the words' numbers."""

    def probabilities(self, ngrams: Array, block: Block, values: Array, is_highest: bool) -> Array:
        """Of a block's rows. Blocks come in the trie's order."""
        n = len(ngrams)
        lower = self._probs[n - 1].take(block.suffixes) if n > 1 else None
        probs = (
            self._smoothed(ngrams, block, values, lower)
            if lower is None or n <= self.order
            else lower
        )
        probs[ngrams[-1] == START_NUMBER] = 0
        if not is_highest:
            self._probs[n].append(probs)
        return probs

    @abstractmethod
    def _smoothed(self, ngrams: Array, block: Block, values: Array, lower: Array | None) -> Array:
        """`lower` holds the probabilities of the suffixes. Unigrams, in one block, have none."""

    @abstractmethod
    def backoffs(self, n: int) -> Column:
        """Its own weights for the rows of an order, once the order above has been through."""

    @abstractmethod
    def shares(self, ngrams: Array, block: Block, values: Array, probs: Array) -> Array:
        """The share of all places in a text that have each n-gram as their context."""

    @abstractmethod
    def counts(self, values: Array) -> Array:
        """How often it has seen each n-gram."""


class CountedPart(Part):
    """Its values are the count that its estimator takes, and the raw count."""

    width, complete = 2, True

    def __init__(self, model: CountedModel, words: ExportWords, workspace: Workspace) -> None:
        if not model.backs_off:
            raise ModelError(
                f"{model.smoothing} doesn't back off as an ARPA file must; "
                f"choose from {names_with('backs_off')}"
            )
        require(
            model.estimator.vocab_size == len(words.vocabulary),
            f"with {option('vocab_size')} probabilities don't sum to 1, as a model file's must",
        )
        super().__init__(words, workspace, model.order)
        self._model = model
        self._backoffs: dict[int, Column] = {}

    def listed(self) -> Iterator[Rows]:
        for n in range(1, self.order + 1):
            for rows in stored_ngrams(self._model, n):
                raw, adjusted = rows.values
                counts = adjusted if self._model.estimator.is_adjusted(n) else raw
                yield Rows(self.words.numbers.take(rows.keys), np.stack([counts, raw]))

    def _smoothed(self, ngrams: Array, block: Block, values: Array, lower: Array | None) -> Array:
        n, counts, estimator = len(ngrams), values[0], self._model.estimator
        if lower is None:
            lower = np.full(len(counts), self._model.uniform)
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
            counts[START_NUMBER] = self._model.row.sentences
        return counts / self._model.row.tokens

    def counts(self, values: Array) -> Array:
        return np.asarray(values[1])


class ListedPart(Part):
    """Its values say that it has the n-gram, and give its two logarithms as a store holds them.

    `live` is the model over the union of a mixture's words, where those may be more than its own.
    """

    width, complete = 3, False

    def __init__(
        self,
        listing: NgramListing,
        order: int,
        words: ExportWords,
        workspace: Workspace,
        live: Widened | None = None,
    ) -> None:
        super().__init__(words, workspace, order)
        self._listing, self._live = listing, live
        self._backoffs: dict[int, Column] = defaultdict(lambda: workspace.column(np.float64))
        self._shares: dict[int, Column] = defaultdict(lambda: workspace.column(np.float64))
        self._foreign = np.zeros(len(words), bool)  # the words that only other parts know
        self._lists_unknown = False  # in longer n-grams, which then stand for foreign words too

    def listed(self) -> Iterator[Rows]:
        ids = self.words.vocabulary.encode([*RESERVED, *self._listing.words])
        numbers = self.words.numbers.take(np.append(NO_ID, ids))  # by the listing's ids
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
            if self._live and self._lists_unknown:
                unusual = self._foreign.take(ngrams).any(axis=0) | (ngrams[-1] == UNKNOWN_NUMBER)
                probs[unusual], _ = self._live.probabilities(
                    self.words.ids.take(ngrams[:, unusual])
                )
        if n < self.order:
            self._backoffs[n].append(backoffs)
        return np.asarray(probs)

    def backoffs(self, n: int) -> Column:
        return self._backoffs[n]

    def shares(self, ngrams: Array, block: Block, values: Array, probs: Array) -> Array:
        """By the chain rule. A sentence starts as often as one ends."""
        n, shares = len(ngrams), probs.copy()
        if n == 1:
            shares[START_NUMBER] = probs[STOP_NUMBER]
        else:
            shares *= self._shares[n - 1].take(block.parents)
        self._shares[n].append(shares)
        return shares

    def counts(self, values: Array) -> Array:
        """Unknown, so what it lists is taken to have been seen more than once."""
        return np.asarray(2 * values[0])


def part_for(model: LanguageModel | NgramListing, words: ExportWords, workspace: Workspace) -> Part:
    """The part that stands for one of `Contents.parts`."""
    if isinstance(model, CountedModel):
        return CountedPart(model, words, workspace)
    if isinstance(model, Widened) and isinstance(model.model, ImportedModel):
        return ListedPart(model.model.tables, model.order, words, workspace, model)
    if isinstance(model, ImportedModel):
        return ListedPart(model.tables, model.order, words, workspace)
    if isinstance(model, LanguageModel):
        raise ModelError(
            "a KenLM binary's keys don't reveal their n-grams, so only its vocabulary can be "
            "exported; start from the ARPA file"
        )
    return ListedPart(model, model.order, words, workspace)


def stored_ngrams(model: CountedModel, n: int) -> Iterator[Rows]:
    """A model's n-grams of one order, with their raw and adjusted counts."""
    assert isinstance(model.lookup, Snapshot)  # exports never read a preloaded model
    return model.lookup.ngrams(model.row.id, n)
