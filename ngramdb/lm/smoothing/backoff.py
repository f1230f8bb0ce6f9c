"""Estimators that turn to the lower order only for unseen n-grams."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ngramdb._util.arrays import Array, exact_sums
from ngramdb.lm.smoothing.estimator import Estimator, Level, Numbers, by_count

_KATZ_K = 7  # larger counts are taken as reliable
_STUPID_FACTOR = 0.4


class GoodTuring(Estimator):
    """Katz's back-off (1987) with Good-Turing discounts."""

    name = "good-turing"
    interpolates = False
    weighs_contexts = True

    def prepare(self) -> None:
        self._ratios = [_katz_ratios(n) for n in self.tallies]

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

    def _discounted(self, order: int, count: Numbers) -> Numbers:
        """Return counts of this order after their Good-Turing discounts."""
        return count * by_count(self._ratios[order - 1], count)


class StupidBackoff(Estimator):
    """Stupid back-off (Brants et al. 2007), whose scores rank words but are not probabilities."""

    name = "stupid-backoff"
    interpolates = False
    normalised = False
    backs_off = False

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        if level.order == 1:
            return (level.count + _STUPID_FACTOR * (level.count == 0)) / level.divisor, 0.0
        return level.count / level.divisor, _STUPID_FACTOR ** (1 - level.short)


def _katz_ratios(n: Sequence[int]) -> list[float]:
    """Return Katz's discount ratio for each count from 0 to k + 1, given the counts of counts."""
    ratios = [1.0] * (_KATZ_K + 2)
    if (_KATZ_K + 1) * n[_KATZ_K + 1] < n[1]:
        a = Fraction((_KATZ_K + 1) * n[_KATZ_K + 1], n[1])
        for r in range(1, _KATZ_K + 1):
            if n[r] and 0 < (ratio := (Fraction((r + 1) * n[r + 1], r * n[r]) - a) / (1 - a)) <= 1:
                ratios[r] = float(ratio)
    return ratios
