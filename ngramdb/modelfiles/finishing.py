"""The one step from counts, or from a mixture, to a finished model.

Exporting and pruning start here. The result is a trie of all the parts' n-grams,
in which each has its exact probability. For a mixture, that is SRILM's static interpolation.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array, group_starts
from ngramdb._util.machine_code import start_early
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.sorter import KeyedRows, Sorter
from ngramdb._util.spool import Column, Workspace
from ngramdb._util.threads import read_ahead, release_freed_blocks
from ngramdb._util.trie import whole_contexts
from ngramdb.lm.smoothing.estimator import Estimator, Level, summaries
from ngramdb.modelfiles.ngram_trie import (
    START_NUMBER,
    STOP_NUMBER,
    UNKNOWN_NUMBER,
    Block,
    NgramTrie,
    TrieWords,
)
from ngramdb.modelfiles.tables import NgramListing, as_integers, as_logs
from ngramdb.results import ProgressCallback
from ngramdb.settings import Settings
from ngramdb.text.symbols import NO_ID, RESERVED, UNKNOWN_ID
from ngramdb.text.vocabulary import Vocabulary

_WORDS_TO_NEED_LOOPS = 10_000  # a model with so many will repay their machine code
_MEMORY_TO_MERGE_AHEAD = 256 << 20  # on a thread of its own, which keeps a heap of its own


@dataclass(frozen=True)
class Counts:
    """A counted model's n-grams, and the estimator that turns them into probabilities."""

    order: int
    estimator: Estimator
    # Scans an order for some kinds of count, `raw` or `adjusted`, on so many threads.
    ngrams: Callable[[int, list[str], int], Iterator[KeyedRows]]
    sentences: int
    tokens: int
    weight: float = 1.0  # in a mixture


@dataclass(frozen=True)
class Listed:
    """A model that is finished already, and whose n-grams up to `order` are wanted."""

    order: int
    listing: Callable[[], NgramListing]  # raises ModelError if the model can't list them
    weight: float = 1.0  # in a mixture
    # In a mixture: the probabilities of windows over the words of all the parts.
    over_union: Callable[[Array], tuple[Array, Array]] | None = None


Ingredient = Counts | Listed


class ModelContents(NamedTuple):
    """All that is needed to export a model or a mixture."""

    vocabulary: Vocabulary
    ingredients: Sequence[Ingredient]
    settings: Settings
    reading_options: Sequence[str] = ()  # that a model file was opened with, as `option` marks them


class Part(ABC):
    """One model's share in building a trie.

    A part is asked about every n-gram of the trie, whether it listed that n-gram or another part
    did. It gets back the values that it listed with the n-gram, or else zeros. The first of
    them is how often it has seen the n-gram.
    """

    width: ClassVar[int]  # how many values the part lists with each n-gram
    complete: ClassVar[bool]  # whether it lists the prefix and suffix of each of its n-grams

    def __init__(self, order: int, weight: float, trie: NgramTrie) -> None:
        self.order, self.weight, self.words = order, weight, trie.words
        self._workspace = trie.workspace
        self._probs, self.backoffs = self._columns(), self._columns()

    def _columns(self) -> dict[int, Column]:
        return defaultdict(partial(self._workspace.column, np.float64))  # by order

    @abstractmethod
    def listed(self) -> Iterator[KeyedRows]:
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
    def shares(self, ngrams: Array, block: Block, values: Array, probs: Array) -> Array:
        """Return, for each n-gram, the share of all places in a text that have it as context."""


class CountedPart(Part):
    """Turns a model's counts into probabilities and back-off weights.

    It lists two values with each n-gram: the raw count, and that which its estimator takes.
    """

    width, complete = 2, True

    def __init__(self, model: Counts, trie: NgramTrie) -> None:
        super().__init__(model.order, model.weight, trie)
        self._model = model

    def listed(self) -> Iterator[KeyedRows]:
        for n in range(1, self.order + 1):
            kinds = ["raw", "adjusted"] if self._model.estimator.is_adjusted(n) else ["raw"]
            for rows in self._model.ngrams(n, kinds, self._workspace.resources.jobs):
                yield KeyedRows(self.words.numbers.take(rows.keys), rows.values[[0, -1]])

    def _smoothed(self, ngrams: Array, block: Block, values: Array, lower: Array | None) -> Array:
        n, counts, estimator = len(ngrams), values[1], self._model.estimator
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
            self.backoffs[n - 1].put(block.parents.take(block.starts), weights)
        if n < self.order:
            self.backoffs[n].append(np.ones(len(counts)))  # until the order above comes
        summary = contexts.total, contexts.followers, contexts.once, contexts.twice
        level = Level(n, False, counts, *map(block.spread, summary))
        if estimator.weighs_contexts:
            level.weights = block.spread(contexts.weights)
        return np.asarray(estimator.probability([level], lower))

    def shares(self, ngrams: Array, block: Block, values: Array, probs: Array) -> Array:
        counts: Array = values[0].astype(float)
        if len(ngrams) == 1:
            counts[START_NUMBER] = self._model.sentences
        return counts / self._model.tokens


class ListedPart(Part):
    """Copies a finished model's probabilities, and backs off for the n-grams that it lacks.

    It lists three values with each n-gram: a 2, since its count is unknown but taken to be above 1,
    and the two logarithms from `as_integers`.
    """

    width, complete = 3, False

    def __init__(self, model: Listed, trie: NgramTrie) -> None:
        super().__init__(model.order, model.weight, trie)
        self._listing, self._over_union = model.listing(), model.over_union
        self._shares = self._columns()
        self._foreign = np.zeros(len(self.words), bool)  # the words that only other parts know
        self._lists_unknown = False  # in longer n-grams, which then stand for foreign words too

    def listed(self) -> Iterator[KeyedRows]:
        ids = self.words.vocabulary.encode([*RESERVED, *self._listing.words])
        numbers = self.words.numbers.take(np.concatenate([[NO_ID], ids]))  # by the listing's ids
        for entries in self._listing.entries():
            if len(entries.ngrams) <= self.order:
                self._lists_unknown |= len(entries.ngrams) > 1 and UNKNOWN_ID in entries.ngrams
                values = np.vstack([np.full(len(entries.probs), 2), as_integers(entries)])
                yield KeyedRows(numbers.take(entries.ngrams), values)

    def _smoothed(self, ngrams: Array, block: Block, values: Array, lower: Array | None) -> Array:
        n, absent = len(ngrams), values[0] == 0
        probs, backoffs = (10**logs for logs in as_logs(values[1:]))
        if lower is None:
            self._foreign = absent
            probs[UNKNOWN_NUMBER] /= 1 + np.count_nonzero(absent)
            probs[absent], backoffs[absent] = probs[UNKNOWN_NUMBER], backoffs[UNKNOWN_NUMBER]
        else:
            probs[absent] = self.backoffs[n - 1].take(block.parents[absent]) * lower[absent]
            if self._over_union and self._lists_unknown:
                unusual = self._foreign.take(ngrams).any(axis=0) | (ngrams[-1] == UNKNOWN_NUMBER)
                probs[unusual], _ = self._over_union(self.words.ids.take(ngrams[:, unusual]))
        if n < self.order:
            self.backoffs[n].append(backoffs)
        return np.asarray(probs)

    def shares(self, ngrams: Array, block: Block, values: Array, probs: Array) -> Array:
        """Estimate the shares by the chain rule. A sentence starts as often as one ends."""
        n, shares = len(ngrams), probs.copy()
        if n == 1:
            shares[START_NUMBER] = probs[STOP_NUMBER]
        else:
            shares *= self._shares[n - 1].take(block.parents)
        self._shares[n].append(shares)
        return shares


def finish(
    contents: ModelContents,
    workspace: Workspace,
    progress: ProgressCallback | None,
    with_usage: bool,
) -> NgramTrie:
    """Return a model or mixture as a trie, with its words in text order.

    With `with_usage`, the trie also records how often each n-gram occurs.
    """
    if len(contents.vocabulary) > _WORDS_TO_NEED_LOOPS:
        start_early()
    words = TrieWords(contents.vocabulary, contents.vocabulary.ids)
    trie = NgramTrie(workspace, words, max(each.order for each in contents.ingredients))
    parts = [
        CountedPart(each, trie) if isinstance(each, Counts) else ListedPart(each, trie)
        for each in contents.ingredients
    ]
    sorters = _sorted_union(parts, trie, ProgressMeter(progress, "reading", None, "n-grams"))
    total = sum(sorter.sorted_rows for sorter in sorters)
    meter = ProgressMeter(progress, "smoothing", total, "n-grams")
    has_room = workspace.resources.memory >= _MEMORY_TO_MERGE_AHEAD
    for sorter, order in zip(sorters, trie.orders, strict=True):
        release_freed_blocks()
        is_highest = order is trie.orders[-1]
        with (
            read_ahead(whole_contexts(sorter.blocks(), workspace.block_rows), has_room) as merged,
            read_ahead((rows, trie.append(rows.keys)) for rows in merged) as blocks,
        ):
            for rows, block in blocks:
                mixed, shares = np.zeros((2, len(rows)))
                counts = np.zeros(len(rows), np.int64)
                for part, span in zip(parts, _value_spans(parts), strict=True):
                    values = rows.values[span]
                    probs = part.probabilities(rows.keys, block, values, is_highest)
                    mixed += part.weight * probs
                    counts += values[0]
                    if with_usage and not is_highest:
                        shares += part.weight * part.shares(rows.keys, block, values, probs)
                order.probs.append(mixed)
                if with_usage:
                    order.shares.append(shares)
                    order.counts.append(counts)
                meter.advance(len(rows))
    release_freed_blocks()
    if len(parts) > 1:
        trie.renormalise()
    else:
        for n, order in enumerate(trie.orders[:-1], 1):
            order.backoffs = parts[0].backoffs[n]
    return trie


def _value_spans(parts: Sequence[Part]) -> list[slice]:
    """Return which of an n-gram's values belong to each part."""
    bounds = np.cumsum([0, *(part.width for part in parts)]).tolist()
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def _sorted_union(parts: Sequence[Part], trie: NgramTrie, meter: ProgressMeter) -> list[Sorter]:
    """Return a sorter for each order, which holds the n-grams of all the parts.

    Every word is added as a unigram, and so are the prefixes and suffixes that the parts lack.
    """
    resources, order = trie.workspace.resources, len(trie.orders)
    # After the parts' values comes a 1, so that no row is dropped for holding only zeros.
    width = sum(part.width for part in parts) + 1
    # Adding rows up joins the values of several parts. One part alone may list an n-gram twice.
    combine = KeyedRows.summed if len(parts) > 1 else KeyedRows.firsts

    def new_sorter(n: int) -> Sorter:
        sorter = Sorter(resources.batch_size(n + width), resources.spill_dir, combine)
        return trie.workspace.enter_context(closing(sorter))

    def blank(ngrams: Array, dtype: Any = np.int8) -> KeyedRows:
        values = np.zeros((width, ngrams.shape[1]), dtype)
        values[-1] = 1
        return KeyedRows(ngrams, values)

    sorters = [new_sorter(n) for n in range(1, order + 1)]
    for part, span in zip(parts, _value_spans(parts), strict=True):
        with read_ahead(part.listed()) as listed:
            for n, blocks in groupby(listed, lambda rows: len(rows.keys)):
                for rows in blocks:
                    wide = blank(rows.keys, np.int64)
                    wide.values[span] = rows.values
                    sorters[n - 1].add(wide)
                    meter.advance(len(rows))
                sorters[n - 1].flush()
    sorters[0].add(blank(np.arange(len(trie.words), dtype=np.int32)[None]))
    if not all(part.complete for part in parts):
        for n in range(order, 2, -1):
            sorter, sorters[n - 1] = sorters[n - 1], new_sorter(n)
            for rows in sorter.blocks():
                sorters[n - 1].continue_run(rows)
                sorters[n - 2].add(blank(rows.keys[:-1].take(group_starts(rows.keys[:-1]), axis=1)))
                sorters[n - 2].add(blank(rows.keys[1:]))
                meter.advance(len(rows))
    for sorter in sorters:
        sorter.flush()
    return sorters
