"""The estimators' formulas, and how each fits its parameters. See docs/estimators.md."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array, exact_sums
from ngramdb.errors import ModelError, option
from ngramdb.lm.smoothing.estimator import (
    Constants,
    Estimator,
    Level,
    Numbers,
    Ranges,
    by_count,
    converge,
    log_likelihood,
    maximise,
)
from ngramdb.results import Discounts

_LEAST_WEIGHT = 1e-6  # of the orders below, so that tuning never rules a word out
_LEAST_DISCOUNT = 1e-3  # when tuning
_FALLBACK_DISCOUNTS = 0.5, 1.0, 1.5
_TOTAL_BUCKETS, _SPREAD_BUCKETS = 13, 12
_BUCKETS = _TOTAL_BUCKETS * _SPREAD_BUCKETS
_PRIOR_WORDS = 4.0  # a bucket's weight starts from this many words at its order's overall weight
_KATZ_K = 7  # larger counts are taken as reliable
_STUPID_FACTOR = 0.4


class MaximumLikelihood(Estimator):
    """The unsmoothed estimator, which gives each word its relative frequency after the context."""

    name = "mle"
    backs_off = False

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        return level.count / level.divisor, 0


class Laplace(Estimator):
    """Add-one smoothing, which counts one more occurrence of every word after every context."""

    name = "laplace"
    backs_off = False

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        return (level.count + 1.0) / (level.total + 1.0 * self.vocab_size), 0


class AddDelta(Estimator):
    """Lidstone's (1920) smoothing, which adds δ to the count of every word after every context."""

    name = "add-delta"
    accepts = ("delta",)
    backs_off = False
    tunable = True

    def derive(self) -> Constants:
        return [[self.parameters.get("delta", 0.1)]] * self.order

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        (delta,) = self.constants[level.order - 1]
        return (level.count + delta) / (level.total + delta * self.vocab_size), 0

    @classmethod
    def fitted_ranges(cls, order: int) -> Ranges:
        return {"delta": ((), 1e3)}

    def fit(self, levels: Sequence[Level], base: float) -> dict[str, Any]:
        def likelihood(log_delta: float) -> float:
            self.constants = [[math.exp(log_delta)]] * self.order
            return log_likelihood(self.probability(levels, base))

        return {"delta": math.exp(maximise(likelihood, math.log(1e-9), math.log(1e3)))}


class Interpolated(Estimator):
    """Jelinek-Mercer (1980) interpolation, in the recursive form μₖ = λₖ / (λ₀ + … + λₖ)."""

    name = "interpolated"
    accepts = ("lambdas", "uniform_weight")
    tunable = True

    def derive(self) -> Constants:
        given = self.parameters
        uniform = given.get("uniform_weight", 0.0 if "lambdas" in given else 1 / (self.order + 1))
        lambdas = _sharing(1 - uniform, given.get("lambdas", [1.0] * self.order))
        _, *totals = accumulate(lambdas, initial=uniform)
        return [[own / (total or 1)] for own, total in zip(lambdas, totals, strict=True)]

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        return _interpolate(level, *self.constants[level.order - 1])

    @classmethod
    def fitted_ranges(cls, order: int) -> Ranges:
        return {"lambdas": ((order,), 1), "uniform_weight": ((), 1)}

    def fit(self, levels: Sequence[Level], base: float) -> dict[str, Any]:
        """Fit all the weights, or the lambdas alone if a uniform weight was given."""
        if (uniform := self.parameters.get("uniform_weight")) is not None:
            return {"lambdas": _lambdas_beside(uniform, levels, base), "uniform_weight": uniform}
        uniform, *lambdas = _flattened(_unbucketed_weights(levels, base))
        uniform = max(uniform, _LEAST_WEIGHT)
        return {"lambdas": _sharing(1 - uniform, lambdas), "uniform_weight": uniform}


class CountInterpolated(Estimator):
    """Interpolation whose weights depend on a context's count and how varied its followers are."""

    name = "count-interpolated"
    tunable = True
    is_arithmetic = False

    def derive(self) -> Constants:
        return np.array(self.parameters.get("weights", np.full((self.order, _BUCKETS), np.nan)))

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        weights = self.constants[level.order - 1]
        if np.isnan(weights[0]).any():
            raise ModelError(
                f"{self.name} has no weights at order {self.order} until it is tuned; run tune on "
                f"held-out text with {option('smoothing', self.name)} "
                f"{option('order', self.order)}"
            )
        return _interpolate(level, by_count(weights, _bucket(level)))

    @classmethod
    def fitted_ranges(cls, order: int) -> Ranges:
        return {"weights": ((order, _BUCKETS), 1)}

    def fit(self, levels: Sequence[Level], base: float) -> dict[str, Any]:
        start = np.repeat(np.array(_unbucketed_weights(levels, base))[:, None], _BUCKETS, axis=1)
        buckets = [_bucket(level) for level in levels]
        return {"weights": _fit_by_em(levels, base, buckets, start, _PRIOR_WORDS).tolist()}


class WittenBell(Estimator):
    """Witten-Bell (1991) smoothing, method C: each distinct follower is evidence for a new one."""

    name = "witten-bell"

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        events = level.divisor + level.followers
        return level.count / events, (level.followers + level.unseen) / events


class Absolute(Estimator):
    """Absolute discounting (Ney, Essen and Kneser 1994): each seen n-gram loses the same amount."""

    name = "absolute"

    def derive(self) -> Constants:
        return [[n[1] / (n[1] + 2 * n[2]) if n[1] else 0.5] for n in self.tallies]

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        (discount,), divisor = self.constants[level.order - 1], level.divisor
        own = (level.count - discount * (level.count > 0)) / divisor
        return own, (discount * level.followers + level.unseen) / divisor


class OriginalKneserNey(Absolute):
    """Kneser-Ney smoothing (1995): lower orders count the contexts that an n-gram continues."""

    name = "original-kneser-ney"
    adjusted = True


class KneserNey(Estimator):
    """Modified Kneser-Ney (Chen and Goodman 1998), with three discounts per order, as in KenLM."""

    name = "kneser-ney"
    adjusted = True
    tunable = True

    def derive(self) -> Constants:
        tuned = self.parameters.get("discounts")
        return tuned or [_three_discounts(n) or [*_FALLBACK_DISCOUNTS] for n in self.tallies]

    @property
    def estimates(self) -> list[Discounts]:
        """Return each order's discounts of the counts 1, 2 and 3 or more, without tuning."""
        found = enumerate(map(_three_discounts, self.tallies), 1)
        return [Discounts(n, tuple(d or _FALLBACK_DISCOUNTS), fallback=not d) for n, d in found]

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        (d1, d2, d3), divisor = self.constants[level.order - 1], level.divisor
        often = level.followers - level.once - level.twice
        freed = d1 * level.once + d2 * level.twice + d3 * often
        own = (level.count - by_count([0, d1, d2, d3], level.count)) / divisor
        return own, (freed + level.unseen) / divisor

    @classmethod
    def fitted_ranges(cls, order: int) -> Ranges:
        return {"discounts": ((order, 3), [1, 2, 3])}

    def fit(self, levels: Sequence[Level], base: float) -> dict[str, Any]:
        def likelihood(at_zero: Array, slope: Array, discount: float) -> float:
            return log_likelihood(at_zero + slope * discount)

        def improve() -> float:
            """Optimise each discount in turn, and return the log likelihood."""
            for discounts in self.constants:
                for j, before in enumerate(discounts):
                    # Every probability is linear in any one discount.
                    discounts[j] = 0.0
                    at_zero = self.probability(levels, base)
                    discounts[j] = 1.0
                    line = partial(likelihood, at_zero, self.probability(levels, base) - at_zero)
                    discounts[j] = max(before, maximise(line, _LEAST_DISCOUNT, j + 1), key=line)
            return log_likelihood(self.probability(levels, base))

        converge(improve)
        return {"discounts": self.constants}


class GoodTuring(Estimator):
    """Katz's back-off (1987) with Good-Turing discounts."""

    name = "good-turing"
    interpolates = False
    weighs_contexts = True
    is_arithmetic = False

    def derive(self) -> Constants:
        return [_katz_ratios(n) for n in self.tallies]

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        scale, backoff = level.weights
        return self._discounted(level.order, level.count) * scale, backoff + level.unseen

    def weigh_contexts(self, order: int, counts: Array, lower: Array, starts: Array) -> Array:
        """Return each context's scale for discounted counts, and its back-off weight."""
        total = np.add.reduceat(counts, starts)
        freed = exact_sums(counts - self._discounted(order, counts), starts)
        # A context that frees nothing is taken to have occurred once more.
        total, freed = total + (freed == 0), freed + (freed == 0)
        room = 1 - exact_sums(lower, starts)
        complete = (np.diff(starts, append=len(counts)) >= self.vocab_size) | (room <= 0)
        backoff = freed / total / np.where(complete, np.inf, room)
        return np.stack([1 / (total - freed * complete), backoff])

    def simple_weights(self, level: Level, followers_below: Numbers) -> tuple[Array, Array]:
        # A seen n-gram needs only its scale. That is 1 / c(h) if the context surely frees some
        # mass, and the order below has a follower to spare for it.
        _, once, twice, *_ = (ratio < 1 for ratio in self.constants[level.order - 1])
        frees = (level.once * once + level.twice * twice > 0) & (level.followers < followers_below)
        scale = (level.total > 0) / level.divisor
        return np.stack([scale, 0 * scale]), frees & (level.count > 0)

    def _discounted(self, order: int, count: Numbers) -> Numbers:
        return count * by_count(self.constants[order - 1], count)


class StupidBackoff(Estimator):
    """Stupid back-off (Brants et al. 2007), whose scores rank words but are not probabilities."""

    name = "stupid-backoff"
    interpolates = False
    normalised = False
    backs_off = False

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        if level.order == 1:
            return (level.count + _STUPID_FACTOR * (level.count == 0)) / level.divisor, 0
        return level.count / level.divisor, _STUPID_FACTOR


def _three_discounts(n: Sequence[int]) -> list[float] | None:
    """Return Chen and Goodman's discounts, given an order's counts of counts, if they are valid."""
    if not (n[1] and n[2] and n[3]):
        return None
    # Equation 26 with one division, since rounding would miss a discount of exactly 0.
    a = n[1] + 2 * n[2]
    discounts = [(j * a * n[j] - (j + 1) * n[1] * n[j + 1]) / (a * n[j]) for j in (1, 2, 3)]
    return discounts if min(discounts) > 0 else None


def _katz_ratios(n: Sequence[int]) -> list[float]:
    """Return Katz's discount ratio for each count from 0 to k + 1, given the counts of counts."""
    ratios = [1.0] * (_KATZ_K + 2)
    if (_KATZ_K + 1) * n[_KATZ_K + 1] < n[1]:
        a = Fraction((_KATZ_K + 1) * n[_KATZ_K + 1], n[1])
        for r in range(1, _KATZ_K + 1):
            if n[r] and 0 < (ratio := (Fraction((r + 1) * n[r + 1], r * n[r]) - a) / (1 - a)) <= 1:
                ratios[r] = float(ratio)
    return ratios


def _interpolate(level: Level, weight: Numbers) -> tuple[Numbers, Numbers]:
    """Return `own` and `backoff` for an order whose relative frequency has this weight."""
    return weight * level.count / level.divisor, 1 - weight * (level.total > 0)


def _bucket(level: Level) -> Numbers:
    """Return the bucket of each context, by its count and by its mean count per follower."""
    bit_length = np.frexp(np.asarray(level.total, np.float64))[1]
    spread = np.floor(3 * np.log2(level.divisor / np.maximum(level.followers, 1))).astype(int)
    row = np.minimum(bit_length, _TOTAL_BUCKETS - 1)
    return row * _SPREAD_BUCKETS + np.minimum(spread, _SPREAD_BUCKETS - 1)


def _sharing(total: float, weights: Sequence[float]) -> list[float]:
    """Return weights in the same proportions that add up to `total`."""
    if not any(weights):
        weights = [1.0] * len(weights)
    whole = math.fsum(weights)  # which, unlike `sum`, is the same in every Python
    return [total * (weight / whole) for weight in weights]


def _flattened(weights: Sequence[float]) -> list[float]:
    """Return the lambdas that recursive weights amount to, with what they leave over in front."""
    lambdas = [1.0]
    for weight in weights:
        lambdas = [*(own * (1 - weight) for own in lambdas), weight]
    return lambdas


def _lambdas_beside(uniform: float, levels: Sequence[Level], base: float) -> list[float]:
    """Return the best lambdas beside a fixed uniform weight, by a search along each in turn."""
    frequencies = np.array([level.count / level.divisor for level in levels])
    seen = np.array([level.total > 0 for level in levels], float)
    weights = [0.5] * (len(levels) - 1)  # recursive ones, with the unigram at the bottom

    def likelihood(n: int, weight: float) -> float:
        weights[n] = weight
        lambdas = (1 - uniform) * np.array(_flattened(weights))
        return log_likelihood((uniform * base + lambdas @ frequencies) / (uniform + lambdas @ seen))

    def improve() -> float:
        best = (likelihood(n, maximise(partial(likelihood, n), 0, 1)) for n in range(len(weights)))
        return max(best, default=0)

    converge(improve)
    return _sharing(1 - uniform, _flattened(weights))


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
