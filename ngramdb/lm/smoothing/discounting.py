"""Absolute discounting and Kneser-Ney, after Chen and Goodman (1998)."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.lm.smoothing.estimator import Estimator, Level, Numbers, Ranges, by_count
from ngramdb.lm.smoothing.fitting import converge, log_likelihood, maximise
from ngramdb.results import Discounts

_LEAST_DISCOUNT = 1e-3  # when tuning


class Absolute(Estimator):
    """Absolute discounting (Ney, Essen and Kneser 1994): each seen n-gram loses the same amount."""

    name = "absolute"

    def prepare(self) -> None:
        self.estimates = [self.estimate(order, n) for order, n in enumerate(self.tallies, 1)]
        discounts = self.parameters.get("discounts") or [each.values for each in self.estimates]
        self._discounts: list[Numbers] = [[0.0, *values] for values in discounts]

    def estimate(self, order: int, n: Sequence[int]) -> Discounts:
        """Return an order's discounts of counts 1, 2 and 3 or more, from its counts of counts."""
        discount = n[1] / (n[1] + 2 * n[2]) if n[1] else 0.5
        return Discounts(order, (discount,) * 3, fallback=not n[1])

    @classmethod
    def together(cls, estimators: Sequence[Self]) -> Callable[[Sequence[Level], Numbers], Array]:
        stacked = copy.copy(estimators[0])
        by_model = np.array([estimator._discounts for estimator in estimators])
        stacked._discounts = list(by_model.transpose(1, 2, 0)[..., None])
        return stacked.probability

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        _, d1, d2, d3 = discounts = self._discounts[level.order - 1]
        often = level.followers - level.once - level.twice
        freed = d1 * level.once + d2 * level.twice + d3 * often
        divisor = level.divisor
        own = (level.count - by_count(discounts, level.count)) / divisor
        return own, (freed + level.unseen) / divisor


class OriginalKneserNey(Absolute):
    """Kneser-Ney smoothing (1995): lower orders count the contexts that an n-gram continues."""

    name = "original-kneser-ney"
    adjusted = True


class KneserNey(OriginalKneserNey):
    """Modified Kneser-Ney, with three discounts per order, as KenLM estimates it."""

    name = "kneser-ney"
    tunable = True

    def estimate(self, order: int, n: Sequence[int]) -> Discounts:
        if all(n[1:4]):
            # Equation 26 with one division, since rounding would miss a discount of exactly 0.
            divisors = {j: (n[1] + 2 * n[2]) * n[j] for j in (1, 2, 3)}
            discounts = [(j * d - (j + 1) * n[1] * n[j + 1]) / d for j, d in divisors.items()]
            if min(discounts) > 0:
                return Discounts(order, tuple(discounts), fallback=False)
        return Discounts(order, (0.5, 1.0, 1.5), fallback=True)

    @classmethod
    def fitted_ranges(cls, order: int) -> Ranges:
        return {"discounts": ((order, 3), [1, 2, 3])}

    def fit(self, levels: Sequence[Level], base: float) -> dict[str, Any]:
        def likelihood(at_zero: Array, slope: Array, discount: float) -> float:
            return log_likelihood(at_zero + slope * discount)

        def improve() -> float:
            """Optimise each discount in turn, and return the log likelihood."""
            for discounts in self._discounts:
                for j in (1, 2, 3):
                    # Every probability is linear in any one discount.
                    before, discounts[j] = discounts[j], 0.0
                    at_zero = self.probability(levels, base)
                    discounts[j] = 1.0
                    line = partial(likelihood, at_zero, self.probability(levels, base) - at_zero)
                    discounts[j] = max(before, maximise(line, _LEAST_DISCOUNT, j), key=line)
            return log_likelihood(self.probability(levels, base))

        converge(improve)
        return {"discounts": [discounts[1:] for discounts in self._discounts]}
