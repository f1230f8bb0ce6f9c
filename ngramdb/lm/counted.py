"""A model whose probabilities are worked out on demand, from a store's counts."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np
from cachetools import FIFOCache

from ngramdb._util.arrays import Array, distinct, group_starts, slices
from ngramdb.db.counts import StoredCounts
from ngramdb.db.lookup import Followers, Lookup, ModelRow, filling_cache
from ngramdb.lm.count_trie import TextScorer
from ngramdb.lm.protocol import LanguageModel, Layer, OwnWords, last
from ngramdb.lm.smoothing.estimator import LARGEST_TALLIED, Estimator, Level, Numbers
from ngramdb.modelfiles.finishing import Counts, Ingredient
from ngramdb.results import Term
from ngramdb.settings import Settings
from ngramdb.text import tokenizer_of
from ngramdb.text.symbols import START_ID, STOP_ID, UNKNOWN_ID
from ngramdb.text.vocabulary import Vocabulary
from ngramdb.text.windows import Ngram

_FOLLOWERS_AT_ONCE = 80_000
_CACHED_CONTEXTS = 100_000
_WORTH_CACHING = 16  # a context with fewer followers is as quick to weigh again


class CountedModel(LanguageModel):
    """A model that applies an estimator to one model's counts, in a store's tables or in a trie.

    `unigrams` has raw counts, even if `lookup` has adjusted ones. The vocabulary may hold words
    that the model has never seen, whose counts are 0. The distribution below the unigram is
    uniform, except that a class may give `probabilities` another `base`.
    """

    text_scorer: TextScorer | None = None  # a faster way to the same scores

    def __init__(
        self,
        settings: Settings,
        row: ModelRow,
        vocabulary: Vocabulary,
        estimator: Estimator,
        lookup: Lookup,
        unigrams: Lookup,
        base: Callable[[Array], Array] | None = None,
    ) -> None:
        self.row, self.vocabulary, self.estimator = row, vocabulary, estimator
        self.lookup, self.unigrams, self._base = lookup, unigrams, base
        self.order, self.smoothing = estimator.order, estimator.name
        self.tokenizer, self.fixed_vocab = tokenizer_of(settings), settings.fixed_vocab
        self.normalised, self.can_shorten_state = estimator.normalised, estimator.backs_off
        self.uniform = 1 / estimator.vocab_size
        if estimator.vocab_size != len(vocabulary):
            self.vocab_size_override = estimator.vocab_size

    def log10_probabilities(self, ids: Array, bos: bool = True) -> Array:
        if self.text_scorer:
            return self.text_scorer.log10_probabilities(ids, bos)
        return super().log10_probabilities(ids, bos)

    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        levels = self.levels(windows)
        matched = np.ones(windows.shape[1], np.int8)
        for level in levels[1:]:
            np.maximum(matched, (level.count > 0) * np.int8(level.order), out=matched)
        return self.estimator.probability(levels, self._below_unigram(windows[-1])), matched

    def probability(self, ngram: Ngram) -> tuple[float, int]:
        levels, matched = self.ngram_levels(ngram), 1
        for level in levels:
            if level.count:
                matched = level.order
        return float(self.estimator.probability(levels, self.uniform)), matched

    def probabilities_after(self, context: Ngram, ids: Array) -> Array:
        levels = self._context_levels(context)
        seen = [level for level in levels if level.total]
        counts = self.lookup.counts_after([last(context, level.order - 1) for level in seen], ids)
        by_order = {level.order: row for level, row in zip(seen, counts, strict=True)}
        zeros = np.zeros(len(ids), np.int64)
        levels = [replace(level, count=by_order.get(level.order, zeros)) for level in levels]
        return np.asarray(self.estimator.probability(levels, self.uniform))

    def candidates(self, context: Ngram, width: int) -> tuple[Array, float]:
        """Return each order's commonest followers, and a bound on any other token's probability.

        The bound holds because any other token has a lower count at every order.
        """
        found, bound = [np.empty(0, np.int64)], self.uniform
        for level in self._context_levels(context):
            ceiling = 0
            if level.total:
                ids, ceiling = self.lookup.commonest(last(context, level.order - 1), level, width)
                found.append(ids)
            # Discounts can make a small count worth more than the next.
            possible = np.minimum([*range(LARGEST_TALLIED + 1), ceiling], ceiling)
            bound = float(self.estimator.probability([replace(level, count=possible)], bound).max())
        return np.concatenate(found), bound

    def layers(self, context: Ngram) -> list[Layer]:
        estimator, layers, scale = self.estimator, list[Layer](), 1.0
        sums_to_one = estimator.normalised and not self.vocab_size_override
        ids, omitted = self.vocabulary.ids, tuple[Hashable, ...]()
        every_token = Layer(self, (), 1.0, lambda: (ids, np.ones(len(ids))), len(ids))
        for level in reversed(self._context_levels(context)):
            if level.short:
                continue
            unseen, backoff = estimator.step(replace(level, count=0))
            recent, seen = last(context, level.order - 1), omitted
            if level.total:
                most = 1 - backoff * estimator.interpolates if sums_to_one else None
                read = partial(self._own_probabilities, recent, level)
                layers.append(Layer((self, recent), recent, scale, read, most, omitted))
                seen += ((self, recent),)
            if unseen:
                layers.append(every_token._replace(scale=scale * unseen, omits=seen))
            scale, omitted = scale * backoff, () if estimator.interpolates else seen
        return [*layers, every_token._replace(scale=scale * self.uniform, omits=omitted)]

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
        assert isinstance(self.lookup, StoredCounts)  # an export reads the store, never a copy
        row = self.row
        return [Counts(self.order, self.estimator, self.lookup.ngrams, row.sentences, row.tokens)]

    def own_words(self) -> OwnWords:
        _, ids, counts = self.unigrams.followers(np.empty((0, 1), np.int32))
        if self.fixed_vocab:
            ids = np.append(ids, np.setdiff1d(self.vocabulary.ids, ids))
            counts = np.pad(counts, (0, len(ids) - len(counts)))
        return OwnWords(self.vocabulary.decode(ids), counts, True)

    def unknown_count(self) -> int:
        return int(self.unigrams.ngram_levels((UNKNOWN_ID,))[0].count)

    def levels(self, windows: Array) -> list[Level]:
        """Return each order's counts for each window, from the unigram up."""
        levels = self.lookup.levels(windows)
        for n, level in enumerate(levels if self.estimator.weighs_contexts else ()):
            below = levels[n - 1].followers if n else 0
            level.weights, is_enough = self.estimator.simple_weights(level, below)
            if len(asked := np.flatnonzero((level.total > 0) & ~is_enough)):
                contexts, inverse = distinct(windows[-level.order : -1].take(asked, axis=1))
                followers = np.zeros(contexts.shape[1], np.int64)
                followers[inverse] = level.followers.take(asked)
                level.weights[:, asked] = self._weights(contexts, followers)[:, inverse]
        return levels

    def ngram_levels(self, ngram: Ngram) -> list[Level]:
        """Return each order's counts for one n-gram, as plain numbers, from the unigram up."""
        levels = self.lookup.ngram_levels(ngram)
        if ngram.count(START_ID) > 1:  # a repeated <s> is padding, as in textbooks
            for level in levels[2:]:
                level.short = ngram[-level.order] == ngram[1 - level.order] == START_ID
        for level in levels if self.estimator.weighs_contexts else ():
            context = np.array(ngram[-level.order : -1], np.int32)[:, None]
            level.weights = self._weights(context, np.array([level.followers]))[:, 0].tolist()
        return levels

    def _weights(self, contexts: Array, followers: Array) -> Array:
        """Return the `Level.weights` of distinct contexts, given how many followers each has."""
        weights, pending = np.zeros((2, len(followers))), followers > 0
        large = np.flatnonzero(followers >= _WORTH_CACHING)
        keys = list(map(tuple, contexts.take(large, axis=1).T.tolist()))
        with filling_cache:
            for place, key in zip(large.tolist(), keys, strict=True):
                if (cached := self._costly_weights.get(key)) is not None:
                    weights[:, place], pending[place] = cached, False
        asked = np.flatnonzero(pending)
        for part in slices(followers[asked], _FOLLOWERS_AT_ONCE):
            places = asked[part]
            found = self.lookup.followers(some := contexts.take(places, axis=1))
            ngrams = np.vstack([some.take(found.places, axis=1), found.ids.astype(np.int32)])
            starts = group_starts(found.places[None])
            weights[:, places[found.places[starts]]] = self.estimator.weigh_contexts(
                len(ngrams), found.counts, self._lower_probabilities(ngrams), starts
            )
        with filling_cache:
            self._costly_weights.update(zip(keys, weights.T[large], strict=True))
        return weights

    @cached_property
    def _costly_weights(self) -> FIFOCache[Ngram, Array]:
        return FIFOCache(_CACHED_CONTEXTS)

    @cached_property
    def _context_levels(self) -> Callable[[Ngram], list[Level]]:
        """Return a function that gives the levels of a context, whose `count`s mean nothing."""
        return lru_cache(8)(lambda context: self.ngram_levels((*context, STOP_ID)))

    def _followers(self, context: Ngram) -> Followers:
        return self.lookup.followers(np.array(context, np.int32)[:, None])

    def _own_probabilities(self, context: Ngram, level: Level) -> tuple[Array, Array]:
        """Return the ids of a context's followers, and what its order alone gives each."""
        seen = self._followers(context)
        return seen.ids, self.estimator.step(replace(level, count=seen.counts))[0]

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
        level, seen = self.ngram_levels((*context, STOP_ID))[-1], self._followers(context)
        places, smooth = self.vocabulary.places[seen.ids], self.estimator.probability
        result: Array = smooth([replace(level, count=0)], lower)
        result[places] = smooth([replace(level, count=seen.counts)], lower[places])
        return result
