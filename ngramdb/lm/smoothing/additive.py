"""Estimators that use the longest context alone."""

import math
from collections.abc import Sequence
from typing import Any

from ngramdb.lm.smoothing.estimator import Estimator, Level, Numbers, Ranges
from ngramdb.lm.smoothing.fitting import log_likelihood, maximise


class MaximumLikelihood(Estimator):
    """The unsmoothed estimator, which gives each word its relative frequency after the context."""

    name = "mle"
    backs_off = False

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        return level.count / level.divisor, 1.0 * level.short


class Laplace(Estimator):
    """Add-one smoothing, which counts one more occurrence of every word after every context."""

    name = "laplace"
    backs_off = False
    delta = 1.0

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        own = (level.count + self.delta) / (level.total + self.delta * self.vocab_size)
        return own * (1 - level.short), 1.0 * level.short


class AddDelta(Laplace):
    """Lidstone's (1920) smoothing, which adds δ to the count of every word after every context."""

    name = "add-delta"
    accepts = ("delta",)
    tunable = True

    def prepare(self) -> None:
        self.delta = self.parameters.get("delta", 0.1)

    @classmethod
    def fitted_ranges(cls, order: int) -> Ranges:
        return {"delta": ((), 1e3)}

    def fit(self, levels: Sequence[Level], base: float) -> dict[str, Any]:
        def likelihood(log_delta: float) -> float:
            self.delta = math.exp(log_delta)
            return log_likelihood(self.probability(levels, base))

        return {"delta": math.exp(maximise(likelihood, math.log(1e-9), math.log(1e3)))}
