"""A model whose probabilities are worked out on demand, from a store's counts."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.lm.context_weights import ContextWeights
from ngramdb.lm.protocol import LanguageModel, Ngram, distributions_to_keep, last
from ngramdb.smoothing.counts import LARGEST_TALLIED, Level, Numbers
from ngramdb.smoothing.estimator import Estimator
from ngramdb.storage.lookup.base import Lookup, ModelRow
from ngramdb.tokens.symbols import STOP_ID
from ngramdb.tokens.vocabulary import Vocabulary


class CountedModel(LanguageModel):
    """One model's counts in one snapshot, seen through an estimator.

    The vocabulary may hold words that the model has never seen: their counts are 0. `base` gives
    the distribution below the unigram, for some ids, where that is not the uniform one.
    """

    def __init__(
        self,
        lookup: Lookup,
        row: ModelRow,
        vocabulary: Vocabulary,
        estimator: Estimator,
        base: Callable[[Array], Array] | None = None,
    ) -> None:
        self.lookup, self.row, self.estimator = lookup, row, estimator
        self.order, self.tokenizer, self.vocabulary = estimator.order, lookup.tokenizer, vocabulary
        self.smoothing = estimator.name
        self.normalised, self.backs_off = estimator.normalised, estimator.backs_off
        self.uniform = 1 / estimator.vocab_size
        self._base = base
        self._context_weights = ContextWeights(lookup, row.id, estimator, self._lower_probabilities)
        distributions = max(distributions_to_keep(vocabulary), 2 * self.order)
        self._distributions = lru_cache(distributions)(self._distribution)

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

    def distribution(self, context: Ngram) -> Array:
        return self._distributions(context)

    def candidates(self, context: Ngram, width: int) -> tuple[Array, float]:
        """Each order's commonest followers. Any other token has a lower count at every order."""
        if self._base:
            return super().candidates(context, width)
        found, bound = [np.empty(0, np.int64)], self.uniform
        for level in self.ngram_levels((*context, STOP_ID)):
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

    def levels(self, windows: Array) -> list[Level]:
        """What each order knows of each window, from the unigram up."""
        levels = self.lookup.levels(self.row.id, windows, self.estimator.raw_from)
        if self.estimator.weighs_contexts:
            for level in levels:
                level.weights = self._context_weights.of_windows(windows, level)
        return levels

    def ngram_levels(self, ngram: Ngram) -> list[Level]:
        """The same for one n-gram, in plain numbers."""
        levels = self.lookup.ngram_levels(self.row.id, ngram, self.estimator.raw_from)
        if self.estimator.weighs_contexts:
            for level in levels:
                level.weights = self._context_weights.of_ngram(ngram, level)
        return levels

    def _below_unigram(self, ids: Array) -> Numbers:
        return self._base(ids) if self._base else self.uniform

    def _lower_probabilities(self, ngrams: Array) -> Array:
        """The probabilities of the n-grams without their first token."""
        if len(ngrams) > 1:
            return self.probabilities(ngrams[1:])[0]
        return np.full(ngrams.shape[1], self._below_unigram(ngrams[0]))

    def _distribution(self, context: Ngram) -> Array:
        """The shorter context's distribution, rescaled, with the seen followers put right."""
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
