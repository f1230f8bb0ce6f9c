"""Estimators that take a weighted sum of the relative frequencies of all orders."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import ModelError, option
from ngramdb.lm.smoothing.estimator import Estimator, Level, Numbers, Ranges
from ngramdb.lm.smoothing.fitting import converge, log_likelihood

_LEAST_WEIGHT = 1e-6  # of the orders below, so that tuning never rules a word out
_TOTAL_BUCKETS, _SPREAD_BUCKETS = 13, 12
_PRIOR_WORDS = 4.0  # a bucket's weight starts from this many words at its order's overall weight


class Interpolated(Estimator):
    """Jelinek-Mercer (1980) interpolation, in the recursive form μₖ = λₖ / (λ₀ + … + λₖ)."""

    name = "interpolated"
    accepts = ("lambdas", "uniform_weight")
    tunable = True

    def prepare(self) -> None:
        lambdas = [1.0] * (self.order + 1)
        if "lambdas" in self.parameters:
            lambdas = [self.parameters.get("uniform_weight", 0.0), *self.parameters["lambdas"]]
        totals = list(accumulate(lambdas))
        self._weights = [own / total for own, total in zip(lambdas[1:], totals[1:], strict=True)]

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        return _interpolate(level, self._weights[level.order - 1])

    @classmethod
    def fitted_ranges(cls, order: int) -> Ranges:
        return {"lambdas": ((order,), 1), "uniform_weight": ((), 1)}

    def fit(self, levels: Sequence[Level], base: float) -> dict[str, Any]:
        lambdas, rest = [], 1.0
        for weight in reversed(_unbucketed_weights(levels, base)):
            lambdas.append(weight * rest)
            rest *= 1 - weight
        uniform = max(rest, _LEAST_WEIGHT)
        scale = (1 - uniform) / (sum(lambdas) or 1)
        return {"lambdas": [scale * own for own in reversed(lambdas)], "uniform_weight": uniform}


class CountInterpolated(Estimator):
    """Interpolation whose weights depend on a context's count and how varied its followers are."""

    name = "count-interpolated"
    tunable = True

    def prepare(self) -> None:
        self._weights = np.array(self.parameters.get("weights", []))

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        if not self._weights.size:
            raise ModelError(
                f"{self.name} has no weights at order {self.order} until it is tuned; run tune on "
                f"held-out text with {option('smoothing', self.name)} "
                f"{option('order', self.order)}"
            )
        return _interpolate(level, self._weights[level.order - 1][_bucket(level)])

    @classmethod
    def fitted_ranges(cls, order: int) -> Ranges:
        return {"weights": ((order, _TOTAL_BUCKETS * _SPREAD_BUCKETS), 1)}

    def fit(self, levels: Sequence[Level], base: float) -> dict[str, Any]:
        size = _TOTAL_BUCKETS * _SPREAD_BUCKETS
        start = np.repeat(np.array(_unbucketed_weights(levels, base))[:, None], size, axis=1)
        buckets = [_bucket(level) for level in levels]
        return {"weights": _fit_by_em(levels, base, buckets, start, _PRIOR_WORDS).tolist()}


class WittenBell(Estimator):
    """Witten-Bell (1991) smoothing, method C: each distinct follower is evidence for a new one."""

    name = "witten-bell"

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        events = level.divisor + level.followers
        return level.count / events, (level.followers + level.unseen) / events


def _interpolate(level: Level, weight: Numbers) -> tuple[Numbers, Numbers]:
    """Return `own` and `backoff` for an order whose relative frequency has this weight."""
    return weight * level.count / level.divisor, 1 - weight * (level.total > 0)


def _bucket(level: Level) -> Numbers:
    """Return the bucket of each context, by its count and by its mean count per follower."""
    bit_length = np.frexp(np.asarray(level.total, np.float64))[1]
    spread = np.floor(3 * np.log2(level.divisor / np.maximum(level.followers, 1))).astype(int)
    row = np.minimum(bit_length, _TOTAL_BUCKETS - 1)
    return row * _SPREAD_BUCKETS + np.minimum(spread, _SPREAD_BUCKETS - 1)


def _unbucketed_weights(levels: Sequence[Level], base: float) -> list[float]:
    """Return one interpolation weight for each order, fitted by EM over all contexts alike."""
    one_bucket = [np.zeros(len(levels[0].count), int)] * len(levels)
    weights = _fit_by_em(levels, base, one_bucket, np.full((len(levels), 1), 0.5), 1e-9)
    return [float(weight) for weight in weights[:, 0]]


def _fit_by_em(
    levels: Sequence[Level], base: float, buckets: Sequence[Array], start: Array, prior: float
) -> Array:
    """Return the interpolation weight of each order and bucket, fitted by EM from `start`.

    A weight is the share that its order explains of the words that reach it. `prior` is the number
    of imagined words that hold each weight near its start.
    """
    weights = start.copy()
    size = start.shape[1]

    def improve() -> float:
        """Update the weights by one round of EM, and return the log likelihood before it."""
        steps, probabilities = [], base
        for level, bucket, row in zip(levels, buckets, weights, strict=True):
            own, backoff = _interpolate(level, row[bucket])
            probabilities = own + backoff * probabilities
            steps.append((own, probabilities))
        reaching = np.ones(len(buckets[0]))
        for n, (own, mixed) in reversed(list(enumerate(steps))):
            explained = reaching * own / mixed
            wins = np.bincount(buckets[n], explained, size) + prior * start[n]
            trials = np.bincount(buckets[n], reaching * (levels[n].total > 0), size) + prior
            weights[n] = np.clip(wins / trials, 0, 1 - _LEAST_WEIGHT)
            reaching -= explained
        return log_likelihood(steps[-1][1])

    converge(improve)
    return weights
