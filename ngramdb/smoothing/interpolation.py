"""Weighted sums of relative frequencies."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import ModelError
from ngramdb.messages import option
from ngramdb.smoothing.counts import Level, Numbers
from ngramdb.smoothing.estimator import Estimator, Ranges
from ngramdb.smoothing.fitting import converge, log_likelihood

_LEAST_WEIGHT = 1e-6  # of the orders below, so that tuning never rules a word out
_TOTAL_BUCKETS, _SPREAD_BUCKETS = 13, 12
_PRIOR_WORDS = 4.0  # a bucket's weight starts from this many words of its order's plain weight


class Interpolated(Estimator):
    """Jelinek and Mercer (1980), in the recursive form μₖ = λₖ / (λ₀ + … + λₖ)."""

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
        for weight in reversed(_plain_weights(levels, base)):
            lambdas.append(weight * rest)
            rest *= 1 - weight
        uniform = max(rest, _LEAST_WEIGHT)
        scale = (1 - uniform) / (sum(lambdas) or 1)
        return {"lambdas": [scale * own for own in reversed(lambdas)], "uniform_weight": uniform}


class CountInterpolated(Estimator):
    """Weights that depend on how often a context occurs and how varied its followers are."""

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
        start = np.repeat(np.array(_plain_weights(levels, base))[:, None], size, axis=1)
        buckets = [_bucket(level) for level in levels]
        return {"weights": _em(levels, base, buckets, start, _PRIOR_WORDS).tolist()}


class WittenBell(Estimator):
    """Witten and Bell (1991), method C: each distinct follower is evidence for a new one."""

    name = "witten-bell"

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        events = level.divisor + level.followers
        return level.count / events, (level.followers + level.unseen) / events


def _interpolate(level: Level, weight: Numbers) -> tuple[Numbers, Numbers]:
    return weight * level.count / level.divisor, 1 - weight * (level.total > 0)


def _bucket(level: Level) -> Numbers:
    bit_length = np.frexp(np.asarray(level.total, np.float64))[1]
    spread = np.floor(3 * np.log2(level.divisor / np.maximum(level.followers, 1))).astype(int)
    row = np.minimum(bit_length, _TOTAL_BUCKETS - 1)
    return row * _SPREAD_BUCKETS + np.minimum(spread, _SPREAD_BUCKETS - 1)


def _plain_weights(levels: Sequence[Level], base: float) -> list[float]:
    one_bucket = [np.zeros(len(levels[0].count), int)] * len(levels)
    weights = _em(levels, base, one_bucket, np.full((len(levels), 1), 0.5), 1e-9)
    return [float(weight) for weight in weights[:, 0]]


def _em(
    levels: Sequence[Level], base: float, buckets: Sequence[Array], start: Array, prior: float
) -> Array:
    """Each order and bucket's weight: the share that it explains of the words reaching it."""
    weights = start.copy()
    size = start.shape[1]

    def improve() -> float:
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
