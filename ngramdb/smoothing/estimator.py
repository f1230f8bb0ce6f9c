"""The one recursion that serves every estimator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.smoothing.counts import CountsOfCounts, Level, Numbers

Parameters = Mapping[str, Any]
Ranges = dict[str, tuple[tuple[int, ...], Numbers]]  # by name, a shape and an upper bound


class Estimator(ABC):
    """p(w|h) = own + backoff × p(w|h′), from the unigram up."""

    name: ClassVar[str]
    accepts: ClassVar[tuple[str, ...]] = ()  # the parameters that a query may give
    adjusted: ClassVar = False  # takes adjusted counts below the highest order
    interpolates: ClassVar = True  # the lower order adds to seen n-grams too
    weighs_contexts: ClassVar = False  # needs `Level.weights`
    normalised: ClassVar = True  # sums to 1, and so has a perplexity
    backs_off: ClassVar = True  # an unseen n-gram gets a fixed share of the order below
    tunable: ClassVar = False

    def __init__(
        self, order: int, vocab_size: int, tallies: CountsOfCounts, parameters: Parameters
    ) -> None:
        self.order = order
        self.vocab_size = vocab_size
        self.parameters = parameters
        self.raw_from = order if self.adjusted else 1  # the lowest order with raw counts
        self.tallies = [
            (tallies.adjusted if self.is_adjusted(n) else tallies.raw)[n - 1]
            for n in range(1, order + 1)
        ]
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """Derive what `step` needs from the parameters and the counts of counts."""

    def is_adjusted(self, order: int) -> bool:
        """Whether an order is smoothed on adjusted counts."""
        return order < self.raw_from

    @abstractmethod
    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        """The order's own probability mass for the word, and the weight of the order below."""

    def probability(self, levels: Sequence[Level], lower: Numbers) -> Numbers:
        """`lower` is the distribution below the first level."""
        for level in levels:
            own, backoff = self.step(level)
            if not self.interpolates:
                backoff = backoff * (level.count == 0)
            lower = own + backoff * lower
        return lower

    @classmethod
    def together(cls, estimators: Sequence[Self]) -> Callable[[Sequence[Level], Numbers], Array]:
        """The `probability` of several models at once, for levels that have a row for each."""

        def probabilities(levels: Sequence[Level], lower: Numbers) -> Array:
            rows = (
                [level.map(itemgetter(row)) for level in levels] for row in range(len(estimators))
            )
            return np.array(
                [each.probability(own, lower) for each, own in zip(estimators, rows, strict=True)]
            )

        return probabilities

    def weigh_contexts(self, order: int, counts: Array, lower: Array, starts: Array) -> Array:
        """Weights that depend on all of a context's followers, one column per context.

        Each follower has a count and a lower-order probability; `starts` groups them by context.
        """
        raise NotImplementedError

    @classmethod
    def fitted_ranges(cls, order: int) -> Ranges:
        """The shape of each parameter that `fit` gives, and the most that its values can be."""
        return {}

    @classmethod
    def could_have_fitted(cls, parameters: Parameters, order: int) -> bool:
        """Whether saved parameters are of the kind that `fit` gives."""
        ranges = cls.fitted_ranges(order)
        if not ranges or set(parameters) != set(ranges):
            return False
        for name, (shape, most) in ranges.items():
            values = np.array(parameters[name], float)
            if values.shape != shape or not ((values >= 0) & (values <= most)).all():
                return False
        return True

    def fit(self, levels: Sequence[Level], base: float) -> dict[str, Any]:
        """The parameters that make these held-out words likeliest."""
        raise NotImplementedError
