"""Katz's back-off weights, which take a pass over all of a context's followers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ngramdb._util.arrays import Array, distinct, group_starts, slices
from ngramdb.lm.protocol import Ngram
from ngramdb.smoothing.counts import Level, Numbers
from ngramdb.smoothing.estimator import Estimator
from ngramdb.storage.lookup.base import Lookup

_FOLLOWERS_AT_ONCE = 200_000
_CACHED_CONTEXTS = 100_000
_WORTH_CACHING = 16  # followers of a context


@dataclass
class ContextWeights:
    """Supplies `Level.weights` for one model, and remembers those that were costly."""

    lookup: Lookup
    model: int
    estimator: Estimator
    lower_probabilities: Callable[[Array], Array]  # of n-grams, at the order below
    _cache: dict[Ngram, Array] = field(default_factory=dict)

    def of_windows(self, windows: Array, level: Level) -> Array:
        """The weights of one level of a batch."""
        seen = np.flatnonzero(level.total)
        contexts, inverse = distinct(windows[-level.order : -1].take(seen, axis=1))
        followers = np.zeros(contexts.shape[1], np.int64)
        followers[inverse] = level.followers.take(seen)
        weights = np.zeros((2, windows.shape[1]))
        weights[:, seen] = self._of_contexts(contexts, followers)[:, inverse]
        return weights

    def of_ngram(self, ngram: Ngram, level: Level) -> Numbers:
        """The weights of one level of a single query."""
        context = np.array(ngram[-level.order : -1], np.int32)[:, None]
        return self._of_contexts(context, np.array([level.followers]))[:, 0].tolist()

    def _of_contexts(self, contexts: Array, followers: Array) -> Array:
        weights = np.zeros((2, len(followers)))
        pending = followers > 0
        large = np.flatnonzero(followers >= _WORTH_CACHING)
        keys = list(map(tuple, contexts.take(large, axis=1).T.tolist()))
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
        if len(self._cache) > _CACHED_CONTEXTS:
            self._cache.clear()
        self._cache.update(zip(keys, weights.T[large], strict=True))
        return weights
