"""A model whose probabilities are worked out on demand, from a store's counts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import cast

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.windows import Ngram
from ngramdb.finished.contents import Counts, Ingredient
from ngramdb.finished.finishing import finish_in_memory
from ngramdb.finished.hashed.building import EXACT_FLOATS, hashed_tables
from ngramdb.finished.trie import TrieListing
from ngramdb.lm.context_weights import ContextWeights
from ngramdb.lm.copies import COUNTS, HASHED, Copies
from ngramdb.lm.finished import FinishedModel
from ngramdb.lm.protocol import LanguageModel, OwnWords, last
from ngramdb.results import Term
from ngramdb.smoothing.counts import LARGEST_TALLIED, Level, Numbers
from ngramdb.smoothing.estimator import Estimator
from ngramdb.storage.lookup.base import Lookup, ModelRow
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.trie import CountTrie
from ngramdb.tokens.symbols import STOP_ID, UNKNOWN_ID
from ngramdb.tokens.vocabulary import Vocabulary

_NO_CONTEXT = np.empty((0, 1), np.int32)


class CountedModel(LanguageModel):
    """A model that applies an estimator to one model's counts, in one snapshot of a store.

    The vocabulary may hold words that the model has never seen, whose counts are 0. The
    distribution below the unigram is uniform, unless `base` gives another for any ids.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        row: ModelRow,
        vocabulary: Vocabulary,
        estimator: Estimator,
        base: Callable[[Array], Array] | None = None,
    ) -> None:
        self.lookup: Lookup = snapshot  # until `preload`
        self.row, self.estimator, self.vocabulary = row, estimator, vocabulary
        self.order, self.tokenizer = estimator.order, snapshot.tokenizer
        self.smoothing = estimator.name
        self.normalised, self.can_shorten_state = estimator.normalised, estimator.backs_off
        self.fixed_vocab = snapshot.settings.fixed_vocab
        if estimator.vocab_size != len(vocabulary):
            self.vocab_size_override = estimator.vocab_size
        self._hashed_copy: LanguageModel | None = None  # it has other ids
        self.uniform = 1 / estimator.vocab_size
        self._base = base

    def preload(self, snapshot: Snapshot, with_hashed_copy: bool) -> None:
        """Copy the counts into memory, so that the model needs nothing more from the snapshot.

        With `with_hashed_copy`, a model that backs off is also finished into hash tables, which
        score running text several times as fast. The counts stay, for `explain` and `predict`.
        """
        self.lookup = trie = CountTrie(snapshot, self.row.id, self.order, self.estimator.raw_from)
        if with_hashed_copy and self._can_be_hashed:
            self._hashed_copy = self._hashed()  # which works on the counts as they are read
        trie.load()

    def _hashed(self) -> LanguageModel:
        """Return the model finished into hash tables."""
        listing = TrieListing(finish_in_memory(self.counts(), self.vocabulary))
        tables = hashed_tables(listing, EXACT_FLOATS, complete=True)
        return FinishedModel(self.row.name, tables, self.tokenizer)

    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        levels = self.levels(windows)
        matched = np.ones(windows.shape[1], np.int8)
        for level in levels[1:]:
            np.maximum(matched, (level.count > 0) * np.int8(level.order), out=matched)
        return self.estimator.probability(levels, self._below_unigram(windows[-1])), matched

    def probability(self, ngram: Ngram) -> tuple[float, int]:
        if self._base:
            return super().probability(ngram)
        levels, matched = self.ngram_levels(ngram), 1
        for level in levels:
            if level.count:
                matched = level.order
        return float(self.estimator.probability(levels, self.uniform)), matched

    def probabilities_after(self, context: Ngram, ids: Array) -> Array:
        levels = self._context_levels(context)
        seen = [level for level in levels if level.total]
        kinds = [self.estimator.is_adjusted(level.order) for level in seen]
        contexts = [last(context, level.order - 1) for level in seen]
        counts = self.lookup.counts_after(self.row.id, contexts, kinds, ids)
        by_order = {level.order: row for level, row in zip(seen, counts, strict=True)}
        zeros = np.zeros(len(ids), np.int64)
        levels = [replace(level, count=by_order.get(level.order, zeros)) for level in levels]
        return np.asarray(self.estimator.probability(levels, self._below_unigram(ids)))

    def candidates(self, context: Ngram, width: int) -> tuple[Array, float]:
        """Return each order's commonest followers, and a bound on any other token's probability.

        The bound holds because any other token has a lower count at every order.
        """
        if self._base:
            return super().candidates(context, width)
        found, bound = [np.empty(0, np.int64)], self.uniform
        for level in self._context_levels(context):
            ceiling = 0
            if level.total:
                adjusted = self.estimator.is_adjusted(level.order)
                recent = last(context, level.order - 1)
                ids, ceiling = self.lookup.commonest(self.row.id, recent, level, adjusted, width)
                found.append(ids)
            # Discounts can make a small count worth more than the next.
            possible = np.minimum([*range(LARGEST_TALLIED + 1), ceiling], ceiling)
            bound = float(self.estimator.probability([replace(level, count=possible)], bound).max())
        return np.concatenate(found), bound

    def for_running_text(self) -> LanguageModel:
        return self._hashed_copy or self

    def expect(self, tokens: int) -> None:
        self._copies.expected = tokens

    def for_totals(self, tokens: int) -> LanguageModel:
        if not (isinstance(self.lookup, Snapshot) and self._can_be_hashed):
            return self.for_running_text()
        estimator = self.estimator
        key = estimator.name, self.order, estimator.vocab_size, repr(estimator.parameters)
        return self._copies.get(HASHED, key, self._ngrams, tokens, self._hashed) or self

    def terms(self, ngram: Ngram, tokens: Sequence[str], scale: float) -> list[Term]:
        estimator, name, terms = self.estimator, self.row.name, []
        for level in reversed(self.ngram_levels(ngram)):
            own = float(estimator.probability([level], 0.0))
            backoff = float(estimator.probability([level], 1.0)) - own
            context = " ".join(tokens[-level.order : -1])
            counts = estimator.is_adjusted(level.order), level.count, level.total, level.followers
            terms.append(Term(name, level.order, context, *counts, own, backoff, scale * own))
            scale *= backoff
        return [*terms, Term(name, 0, "", False, 0, 0, 0, self.uniform, 0.0, scale * self.uniform)]

    def ingredients(self) -> list[Ingredient]:
        return [self.counts()]

    def own_words(self) -> OwnWords:
        seen = self.lookup.followers(self.row.id, _NO_CONTEXT, False)
        ids, counts = seen.ids, seen.counts
        if self.fixed_vocab:
            ids = np.append(ids, np.setdiff1d(self.vocabulary.ids, ids))
            counts = np.pad(counts, (0, len(ids) - len(counts)))
        return OwnWords(self.vocabulary.decode(ids), counts, True)

    def unknown_count(self) -> int:
        return int(self.lookup.ngram_levels(self.row.id, (UNKNOWN_ID,), raw_from=1)[0].count)

    def counts(self) -> Counts:
        """Return the model's n-grams and estimator, from which it can be finished or listed.

        A preloaded model has only the counts that its estimator takes, so it can't be pruned.
        """
        row = self.row
        ngrams = partial(self.lookup.ngrams, row.id)
        return Counts(self.order, self.estimator, ngrams, row.sentences, row.tokens)

    def levels(self, windows: Array) -> list[Level]:
        """Return each order's counts for each window, from the unigram up."""
        lookup = self._in_memory(windows.shape[1]) or self.lookup
        levels = lookup.levels(self.row.id, windows, self.estimator.raw_from)
        if self.estimator.weighs_contexts:
            for level in levels:
                level.weights = self._context_weights.of_windows(windows, level)
        return levels

    def ngram_levels(self, ngram: Ngram) -> list[Level]:
        """Return each order's counts for one n-gram, as plain numbers, from the unigram up."""
        levels = self.lookup.ngram_levels(self.row.id, ngram, self.estimator.raw_from)
        if self.estimator.weighs_contexts:
            for level in levels:
                level.weights = self._context_weights.of_ngram(ngram, level)
        return levels

    @cached_property
    def _context_weights(self) -> ContextWeights:
        return ContextWeights(self.lookup, self.row.id, self.estimator, self._lower_probabilities)

    @cached_property
    def _context_levels(self) -> Callable[[Ngram], list[Level]]:
        """Return a function that gives the levels of a context, whose `count`s mean nothing."""
        return lru_cache(8)(lambda context: self.ngram_levels((*context, STOP_ID)))

    @property
    def _can_be_hashed(self) -> bool:
        return self.estimator.backs_off and not self.estimator.weighs_contexts

    @property
    def _copies(self) -> Copies:
        return cast(Copies, self.lasting.get(Copies) or self.lasting.setdefault(Copies, Copies()))

    @cached_property
    def _ngrams(self) -> int:
        return sum(self.estimator.counts_of_counts.ngrams[: self.order])

    def _in_memory(self, windows: int) -> Lookup | None:
        """Return a copy of the counts in memory, once enough windows were looked up on disk."""
        if not isinstance(snapshot := self.lookup, Snapshot):
            return None

        def loaded() -> CountTrie:
            trie = CountTrie(snapshot, self.row.id, self.order, self.estimator.raw_from)
            trie.load()
            return trie

        key = self.order, self.estimator.raw_from
        return self._copies.get(COUNTS, key, self._ngrams, windows, loaded)

    def _below_unigram(self, ids: Array) -> Numbers:
        return self._base(ids) if self._base else self.uniform

    def _lower_probabilities(self, ngrams: Array) -> Array:
        """Return the probability of each n-gram without its first token."""
        if len(ngrams) > 1:
            return self.probabilities(ngrams[1:])[0]
        return np.full(ngrams.shape[1], self._below_unigram(ngrams[0]))

    def _distribution(self, context: Ngram) -> Array:
        """Return the shorter context's distribution, weighted, with the seen tokens replaced."""
        if context:
            lower = self.distribution(context[1:])
        else:
            lower = self._lower_probabilities(self.vocabulary.ids[None])
        level = self.ngram_levels((*context, STOP_ID))[-1]
        adjusted = self.estimator.is_adjusted(level.order)
        seen = self.lookup.followers(self.row.id, np.array(context, np.int32)[:, None], adjusted)
        places = self.vocabulary.places[seen.ids]
        smooth = self.estimator.probability
        result: Array = smooth([replace(level, count=0)], lower)
        result[places] = smooth([replace(level, count=seen.counts)], lower[places])
        return result
