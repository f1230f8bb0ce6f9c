"""A decaying cache of the n-grams read so far in a document, after Kuhn and De Mori (1990).

Each n-gram of orders 1 to 3 has a weight that halves every `half_life` tokens. With c the summed
weight of the n-gram being predicted and d that of all n-grams with its context, each order in turn
makes p ← (c + α·p) / (d + α).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ngramdb._util.arrays import Array, group_starts, lexical_order
from ngramdb.lm.smoothing.estimator import log_likelihood, maximise
from ngramdb.text.symbols import NO_ID

CACHE_ORDER = 3
ADAPTED = "+adapt"  # after an estimator's name, for the cache's saved parameters
HALF_LIVES, ALPHAS = (1, 5_000), (0.01, 1e9)  # the least and the most

_HALVINGS = 60  # after which a weight is lost in rounding, and is forgotten

Weights = list[tuple[Array, Array]]  # c and d of each token, for each order


@dataclass(frozen=True, slots=True)
class CacheParameters:
    """The cache's half-life in tokens, and an alpha for each order.

    An alpha is how much cached weight it takes to count for as much as the order below.
    """

    half_life: float = 100.0
    alphas: Sequence[float] = (1400.0, 40.0, 9.0)

    @property
    def memory(self) -> int:
        """Return how many earlier tokens can make a difference to a probability."""
        return math.ceil(_HALVINGS * self.half_life) + CACHE_ORDER

    def in_range(self) -> bool:
        """Return whether the parameters lie in the ranges that tuning searches."""
        return (
            HALF_LIVES[0] <= self.half_life <= HALF_LIVES[1]
            and len(self.alphas) == CACHE_ORDER
            and all(ALPHAS[0] <= alpha <= ALPHAS[1] for alpha in self.alphas)
        )


def cached_weights(windows: Array, documents: Array, half_life: float) -> Weights:
    """Return the cache's weights at each token of running text.

    `windows` has `CACHE_ORDER` rows, and `documents` has the number of each window's document.
    """
    weights = []
    for n in range(1, CACHE_ORDER + 1):
        keys, whole = np.vstack([documents, windows[-n:]]), windows[-n] != NO_ID
        ngram, context = (_earlier_weight(each, half_life) for each in (keys, keys[:-1]))
        weights.append((ngram * whole, context * whole))
    return weights


def next_weights(windows: Array, half_life: float) -> tuple[Array, Weights]:
    """Return the ids of the tokens that could end a document's last window, and their weights.

    The ids are sorted, and the last stands for any token that the document lacks.
    """
    earlier, weights = windows[:, :-1], []
    decayed = np.exp2(np.arange(-earlier.shape[1], 0) / half_life)
    with_last = np.concatenate([earlier[-1], [np.iinfo(np.int32).max]])
    ids, places = np.unique(with_last, return_inverse=True)
    for n in range(1, CACHE_ORDER + 1):
        context = windows[-n:-1, -1:]
        matching = decayed * ((earlier[-n:-1] == context) & (context != NO_ID)).all(axis=0)
        weights.append((np.bincount(places[:-1], matching, len(ids)), matching.sum()))
    return ids, weights


def with_cache(probabilities: Array, weights: Weights, alphas: Sequence[float]) -> Array:
    """Return a model's probabilities after mixing in the cache's weights, one order at a time."""
    for (ngram, context), alpha in zip(weights, alphas, strict=True):
        probabilities = (ngram + alpha * probabilities) / (context + alpha)
    return probabilities


def fitted(probabilities: Array, weights_with: Callable[[float], Weights]) -> CacheParameters:
    """Return the parameters that make some tokens likeliest, given a way to get their weights."""
    alphas = list(CacheParameters().alphas)

    def likelihood_with(half_life: float) -> float:
        weights = weights_with(half_life)

        def likelihood(n: int, alpha: float) -> float:
            alphas[n] = alpha
            return log_likelihood(with_cache(probabilities, weights, alphas))

        def improve() -> float:
            return max(
                likelihood(n, _peak(partial(likelihood, n), *ALPHAS)) for n in range(CACHE_ORDER)
            )

        improve()
        return improve()

    half_life = _peak(likelihood_with, *HALF_LIVES)
    likelihood_with(half_life)
    return CacheParameters(half_life, alphas)


def _peak(function: Callable[[float], float], low: float, high: float) -> float:
    """Return where a function peaks, to within a few percent, as the likelihood is flat there."""
    return math.exp(maximise(lambda x: function(math.exp(x)), math.log(low), math.log(high), 0.03))


def _earlier_weight(keys: Array, half_life: float) -> Array:
    """Return, for each key, the summed weight of its earlier occurrences.

    Along the places of one key, s[i] = decay[i] · (s[i - 1] + 1). That is solved for all keys at
    once by doubling the reach of each step. Weights only ever shrink, so nothing overflows.
    """
    order = lexical_order(np.vstack([keys, np.arange(keys.shape[1], dtype=np.int32)]))
    halvings = np.diff(order, prepend=0) / half_life
    halvings[group_starts(keys.take(order, axis=1))] = np.inf
    decay = np.exp2(-np.minimum(halvings, _HALVINGS)) * (halvings <= _HALVINGS)
    sums, reach = decay.copy(), 1
    while decay.any():
        sums[reach:] += decay[reach:] * sums[:-reach]
        decay[reach:] *= decay[:-reach]
        decay *= decay > 2.0**-_HALVINGS
        reach *= 2
    result = np.empty(len(order))
    result[order] = sums
    return result
