"""The base class of estimators: the counts that they take, their recursion, and fitting them.

A formula is plain arithmetic, so it serves a single query, a batch and SQL alike.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ngramdb._util.arrays import Array, group_sums

Numbers = Any  # a number, an array with one for each query, or an SQL expression
Constants = Any  # for each order, a sequence of `Numbers`
Parameters = Mapping[str, Any]
Ranges = dict[str, tuple[tuple[int, ...], Numbers]]  # by name, a shape and an upper bound

LARGEST_TALLIED = 8  # counts of counts go up to here; larger counts are tallied together


@dataclass(slots=True)
class Level:
    """The counts of one order for a word w after a context h, either raw or adjusted."""

    order: int
    short: Numbers  # the query has fewer than `order - 1` tokens of context
    count: Numbers  # c(h,w)
    total: Numbers  # c(h)
    followers: Numbers  # T(h), the number of distinct words seen after h
    once: Numbers  # followers whose count is 1
    twice: Numbers  # followers whose count is 2
    weights: Numbers = None  # see Estimator.weigh_contexts

    def map(self, change: Callable[[Array], Array]) -> "Level":
        """Return a batch's level with `change` applied to each array, and without weights."""
        arrays = self.short, self.count, self.total, self.followers, self.once, self.twice
        return Level(self.order, *map(change, arrays))

    @property
    def unseen(self) -> Numbers:
        """Return whether the context was never seen."""
        return self.total == 0

    @property
    def divisor(self) -> Numbers:
        """Return c(h), or 1 for an unseen context, whose counts are all 0 anyway."""
        return self.total + self.unseen


@dataclass(frozen=True, slots=True)
class CountsOfCounts:
    """How many n-grams of each order have each raw count, and each adjusted count.

    `raw[n - 1][j]` is the number of n-grams whose raw count is j.
    """

    raw: list[list[int]]
    adjusted: list[list[int]]

    @classmethod
    def zeros(cls, order: int) -> Self:
        """Return the tallies of a model without n-grams."""
        return cls(*([[0] * (LARGEST_TALLIED + 2) for _ in range(order)] for _ in range(2)))

    @property
    def ngrams(self) -> list[int]:
        """Return the number of distinct n-grams of each order."""
        return [sum(tally) for tally in self.raw]


class Estimator(ABC):
    """The base of all smoothing methods, which compute p(w|h) = own + backoff × p(w|h′).

    h′ is the context h without its first word, and the recursion runs from the unigram up. A
    subclass gives `own` and `backoff` in `step`, which reads only its level, `vocab_size` and
    `constants`. Those may be swapped for arrays, or for columns of SQL.
    """

    name: ClassVar[str]
    accepts: ClassVar[tuple[str, ...]] = ()  # the parameters that a query may give
    adjusted: ClassVar = False  # takes adjusted counts below the highest order
    interpolates: ClassVar = True  # the lower order adds to seen n-grams too
    weighs_contexts: ClassVar = False  # needs `Level.weights`
    normalised: ClassVar = True  # sums to 1, and so has a perplexity
    backs_off: ClassVar = True  # an unseen n-gram gets a fixed share of the order below
    is_arithmetic: ClassVar = True  # `step` has only operators and `by_count`, which SQL can do
    tunable: ClassVar = False

    def __init__(
        self, order: int, vocab_size: int, tallies: CountsOfCounts, parameters: Parameters
    ) -> None:
        self.order = order
        self.vocab_size = vocab_size
        self.parameters, self.counts_of_counts = parameters, tallies
        self.raw_from = order if self.adjusted else 1  # the lowest order with raw counts
        below = self.raw_from - 1
        self.tallies = tallies.adjusted[:below] + tallies.raw[below:order]
        self.constants = self.derive()

    def derive(self) -> Constants:
        """Return what `step` needs at each order from the parameters and the counts of counts."""
        return [()] * self.order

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
            # Those that back off already pass over a context that is too short, as an unseen one.
            if not self.backs_off and level.short is not False:
                is_whole = 1 - level.short
                own, backoff = own * is_whole, backoff * is_whole + level.short
            lower = lower * backoff + own
        return lower

    @classmethod
    def together(cls, estimators: Sequence[Self]) -> Callable[[Sequence[Level], Numbers], Array]:
        """Return a function that computes `probability` for several models at once.

        Its levels, and its result, have a row for each of the estimators.
        """
        stacked = copy.copy(estimators[0])
        stacked.constants = np.stack([each.constants for each in estimators], axis=-1)[..., None]
        return stacked.probability

    def weigh_contexts(self, order: int, counts: Array, lower: Array, starts: Array) -> Array:
        """Return the weights that depend on all of a context's followers, a column per context.

        Each follower has a count and a lower-order probability; `starts` groups them by context.
        """
        raise NotImplementedError

    def simple_weights(self, level: Level, followers_below: Numbers) -> tuple[Array, Array]:
        """Return weights from a level alone, and a mask of the n-grams for which those will do."""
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


def by_count(table: Numbers, count: Numbers) -> Numbers:
    """Return `table[count]`, where the last entry stands for all larger counts."""
    last = len(table) - 1
    if isinstance(count, int | np.integer):
        return table[min(count, last)]
    if not isinstance(count, np.ndarray):
        return sum(table[j] * (count == j) for j in range(last)) + table[last] * (count >= last)
    if np.ndim(table[last]):  # each entry is a column, by model
        return np.take_along_axis(np.hstack(np.broadcast_arrays(*table)), count.clip(0, last), 1)
    return np.take(table, count, mode="clip")


def summaries(counts: Array, starts: Array) -> Array:
    """Return each context's `total`, `followers`, `once` and `twice`, from its followers' counts.

    `starts` says where each context's counts begin.
    """
    return group_sums(np.array([counts, counts > 0, counts == 1, counts == 2]), starts)


_GOLDEN = (math.sqrt(5) - 1) / 2
_MAX_ITERATIONS = 500
TOLERANCE = 1e-7  # a search ends when the mean log likelihood gains less


def log_likelihood(probabilities: Array) -> float:
    """Return the mean natural log of some probabilities, taking 0 as 1e-300."""
    return float(np.log(np.maximum(probabilities, 1e-300)).mean())


def maximise(
    function: Callable[[float], float], low: float, high: float, precision: float = 1e-4
) -> float:
    """Return where a function with one peak between `low` and `high` has it, by golden section."""
    left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
    at_left, at_right = function(left), function(right)
    while high - low > precision:
        if at_left > at_right:
            high, right, at_right = right, left, at_left
            left = high - _GOLDEN * (high - low)
            at_left = function(left)
        else:
            low, left, at_left = left, right, at_right
            right = low + _GOLDEN * (high - low)
            at_right = function(right)
    return (low + high) / 2


def converge(improve: Callable[[], float]) -> None:
    """Call `improve` until the log likelihood that it returns stops rising, up to a limit."""
    best = -math.inf
    for _ in range(_MAX_ITERATIONS):
        previous, best = best, improve()
        if best - previous < TOLERANCE:
            break


def mixture_weights(probabilities: Sequence[Array]) -> list[float]:
    """Return the mixture weights, found by EM, that make some words likeliest.

    `probabilities` has an array for each model, with its probability of each of the words.
    """
    parts = np.stack(probabilities)
    parts = parts[:, parts.any(axis=0)]  # no weights help a word that every model rules out
    weights = np.full(len(parts), 1 / len(parts))

    def improve() -> float:
        mixed = weights @ parts
        weights[:] *= (parts / mixed).mean(axis=1)
        return log_likelihood(mixed)

    if parts.size:
        converge(improve)
    return [float(weight) for weight in weights / weights.sum()]
