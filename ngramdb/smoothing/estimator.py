"""The base class of estimators, with the one recursion that serves them all."""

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
    """The base of all smoothing methods, which compute p(w|h) = own + backoff × p(w|h′).

    h′ is the context h without its first word, and the recursion runs from the unigram up. A
    subclass gives `own` and `backoff` in `step`.
    """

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
        self.parameters, self.counts_of_counts = parameters, tallies
        self.raw_from = order if self.adjusted else 1  # the lowest order with raw counts
        self.tallies = [
            (tallies.adjusted if self.is_adjusted(n) else tallies.raw)[n - 1]
            for n in range(1, order + 1)
        ]
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """Derive what `step` needs from the parameters and the counts of counts."""

    def is_adjusted(self, order: int) -> bool:
        """Return whether an order is smoothed on adjusted counts, rather than raw ones."""
        return order < self.raw_from

    @abstractmethod
    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        """Return one order's own probability for the word, and the weight of the order below."""

    def probability(self, levels: Sequence[Level], lower: Numbers) -> Numbers:
        """Return the word's probability, given its counts at each order from the lowest up.

        `lower` is the word's probability in the distribution below the first level.
        """
        for level in levels:
            own, backoff = self.step(level)
            if not self.interpolates:
                backoff = backoff * (level.count == 0)
            lower = own + backoff * lower
        return lower

    @classmethod
    def together(cls, estimators: Sequence[Self]) -> Callable[[Sequence[Level], Numbers], Array]:
        """Return a function that computes `probability` for several models at once.

        Its levels, and its result, have a row for each of the estimators.
        """

        def probabilities(levels: Sequence[Level], lower: Numbers) -> Array:
            rows = (
                [level.map(itemgetter(row)) for level in levels] for row in range(len(estimators))
            )
            return np.array(
                [each.probability(own, lower) for each, own in zip(estimators, rows, strict=True)]
            )

        return probabilities

    def weigh_contexts(self, order: int, counts: Array, lower: Array, starts: Array) -> Array:
        """Return the weights that depend on all of a context's followers, a column per context.

        Each follower has a count and a lower-order probability; `starts` groups them by context.
        """
        raise NotImplementedError

    @classmethod
    def fitted_ranges(cls, order: int) -> Ranges:
        """Return the shape and the upper bound of each parameter that `fit` gives."""
        return {}

    @classmethod
    def could_have_fitted(cls, parameters: Parameters, order: int) -> bool:
        """Return whether saved parameters have the names, shapes and ranges that `fit` gives."""
        ranges = cls.fitted_ranges(order)
        if not ranges or set(parameters) != set(ranges):
            return False
        for name, (shape, most) in ranges.items():
            values = np.array(parameters[name], float)
            if values.shape != shape or not ((values >= 0) & (values <= most)).all():
                return False
        return True

    def fit(self, levels: Sequence[Level], base: float) -> dict[str, Any]:
        """Return the parameters that maximise the likelihood of some held-out words.

        `levels` holds the words' counts, and `base` is the uniform probability below the unigrams.
        """
        raise NotImplementedError
