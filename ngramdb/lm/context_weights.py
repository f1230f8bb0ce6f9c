"""Katz's back-off weights, which take a pass over all of a context's followers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from cachetools import FIFOCache

from ngramdb._util.arrays import Array, distinct, group_starts, slices
from ngramdb.counting.windows import Ngram
from ngramdb.smoothing.counts import Level, Numbers
from ngramdb.smoothing.estimator import Estimator
from ngramdb.storage.lookup.base import Lookup, filling_cache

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
