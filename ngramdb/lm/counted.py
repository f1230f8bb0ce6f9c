"""A model whose probabilities are worked out on demand, from a store's counts.

A copy is made at once if the text to come is known to repay it, and otherwise when the lookups on
disk have cost twice as much. It lasts until the model changes, and a model has one at a time.
"""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakSet

import numpy as np
from cachetools import FIFOCache

from ngramdb._util.arrays import Array, distinct, group_starts, slices
from ngramdb.db.lookup import Lookup, ModelRow, filling_cache
from ngramdb.db.snapshot import Snapshot
from ngramdb.lm.finished import FinishedModel
from ngramdb.lm.memory_counts import CountTrie
from ngramdb.lm.protocol import LanguageModel, Layer, OwnWords, last
from ngramdb.lm.smoothing.estimator import LARGEST_TALLIED, Estimator, Level, Numbers
from ngramdb.modelfiles.finishing import Counts, Ingredient, finish_in_memory
from ngramdb.modelfiles.hashed_tables import EXACT_FLOATS, hashed_tables
from ngramdb.modelfiles.ngram_trie import TrieListing
from ngramdb.results import Term
from ngramdb.text.symbols import STOP_ID, UNKNOWN_ID
from ngramdb.text.vocabulary import Vocabulary
from ngramdb.text.windows import Ngram

_FOLLOWERS_AT_ONCE = 200_000
_CACHED_CONTEXTS = 100_000
_WORTH_CACHING = 16  # a context with fewer followers is as quick to work out again


@dataclass
class ContextWeights:
    """Works out `Level.weights` for one model, and remembers those that were costly."""

    lookup: Lookup
    model: int
    estimator: Estimator
    lower_probabilities: Callable[[Array], Array]  # of n-grams, at the order below

    def __post_init__(self) -> None:
        self._cache: FIFOCache[Ngram, Array] = FIFOCache(_CACHED_CONTEXTS)

    def of_windows(self, windows: Array, level: Level) -> Array:
        """Return the weights of each window's context, at one order."""
        seen = np.flatnonzero(level.total)
        contexts, inverse = distinct(windows[-level.order : -1].take(seen, axis=1))
        followers = np.zeros(contexts.shape[1], np.int64)
        followers[inverse] = level.followers.take(seen)
        weights = np.zeros((2, windows.shape[1]))
        weights[:, seen] = self._of_contexts(contexts, followers)[:, inverse]
        return weights

    def of_ngram(self, ngram: Ngram, level: Level) -> Numbers:
        """Return the weights of one n-gram's context, at one order."""
        context = np.array(ngram[-level.order : -1], np.int32)[:, None]
        return self._of_contexts(context, np.array([level.followers]))[:, 0].tolist()

    def _of_contexts(self, contexts: Array, followers: Array) -> Array:
        """Return the weights of distinct contexts, given how many followers each has."""
        weights = np.zeros((2, len(followers)))
        pending = followers > 0
        large = np.flatnonzero(followers >= _WORTH_CACHING)
        keys = list(map(tuple, contexts.take(large, axis=1).T.tolist()))
        with filling_cache:
            for place, key in zip(large.tolist(), keys, strict=True):
                if (cached := self._cache.get(key)) is not None:
                    weights[:, place], pending[place] = cached, False
        asked, n = np.flatnonzero(pending), len(contexts) + 1
        for part in slices(followers[asked], _FOLLOWERS_AT_ONCE):
            places = asked[part]
            some = contexts.take(places, axis=1)
            found = self.lookup.followers(self.model, some, self.estimator.is_adjusted(n))
            ngrams = np.vstack([some.take(found.places, axis=1), found.ids.astype(np.int32)])
            starts = group_starts(found.places[None])
            weights[:, places[found.places[starts]]] = self.estimator.weigh_contexts(
                n, found.counts, self.lower_probabilities(ngrams), starts
            )
        with filling_cache:
            self._cache.update(zip(keys, weights.T[large], strict=True))
        return weights


Copy = TypeVar("Copy")

_BUDGET = 400 << 20  # bytes for all of a process's copies; the default memory's rest is for text
_LEAST_LOOKUPS = 200_000  # fewer take no time to speak of
_LEAST_BATCH = 200  # a smaller one is no part of a large job


class Kind(NamedTuple):
    """What a kind of copy takes for each n-gram: bytes at its peak, and time as so many lookups."""

    size: int
    lookups: float


COUNTS, HASHED = Kind(75, 0.9), Kind(90, 0.7)


class Copies:
    """The copy in memory of one model, which any thread may ask for."""

    def __init__(self) -> None:
        self.expected = 0  # lookups that are known to be coming
        self._lookups, self._lock = Counter[Hashable](), threading.Lock()
        self._key: Hashable = None
        self._copy: Any = None
        self._bytes = 0

    def get(
        self, kind: Kind, key: Hashable, ngrams: int, lookups: int, make: Callable[[], Copy]
    ) -> Copy | None:
        """Note some lookups, and return the copy of so many n-grams if it exists or now pays."""
        with self._lock:  # other threads wait for the copy, which leaves it their cores
            expected, self.expected = self.expected, max(self.expected - lookups, 0)
            if self._key != (kind, key):
                self._lookups[kind, key] += lookups
                worth = max(self._lookups[kind, key] // 2, expected * (lookups >= _LEAST_BATCH))
                if worth < max(kind.lookups * ngrams, _LEAST_LOOKUPS) or not self._reserve(
                    kind.size * ngrams
                ):
                    return None
                self._key, self._copy, self._lookups = None, None, Counter()
                self._copy, self._key = make(), (kind, key)
            self.expected = 0
            return cast(Copy, self._copy)

    def _reserve(self, size: int) -> bool:
        """Take some bytes of the budget in place of any that this model has, if they are left."""
        with _reserving:
            if size + sum(each._bytes for each in _holders if each is not self) > _BUDGET:
                return False
            self._bytes = size
            _holders.add(self)
            return True


_holders, _reserving = WeakSet[Copies](), threading.Lock()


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

    def layers(self, context: Ngram) -> list[Layer]:
        estimator, layers, scale = self.estimator, list[Layer](), 1.0
        sums_to_one = estimator.normalised and not self.vocab_size_override
        ids, omitted = self.vocabulary.ids, tuple[Hashable, ...]()
        every_token = Layer(self, (), 1.0, lambda: (ids, np.ones(len(ids))), len(ids))
        for level in reversed(self._context_levels(context)):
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

    def _own_probabilities(self, context: Ngram, level: Level) -> tuple[Array, Array]:
        """Return the ids of a context's followers, and what its order alone gives each."""
        adjusted = self.estimator.is_adjusted(level.order)
        seen = self.lookup.followers(self.row.id, np.array(context, np.int32)[:, None], adjusted)
        return seen.ids, self.estimator.step(replace(level, count=seen.counts))[0]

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
