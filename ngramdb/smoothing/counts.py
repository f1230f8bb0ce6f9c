"""The counts that estimators take.

A formula serves a batch and a single query alike, so a figure is an array or a plain number.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array, group_sums

Numbers = Any  # a number, or an array with one for each query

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

    raw: Sequence[Sequence[int]]
    adjusted: Sequence[Sequence[int]]

    @property
    def ngrams(self) -> list[int]:
        """Return the number of distinct n-grams of each order."""
        return [sum(tally) for tally in self.raw]


def by_count(table: Sequence[float] | Array, count: Numbers) -> Numbers:
    """Return `table[count]`, where the last entry stands for all larger counts."""
    if isinstance(count, int):
        return table[min(count, len(table) - 1)]
    if isinstance(table, np.ndarray) and table.ndim > 1:  # each entry is a column, by model
        return np.choose(count, table, mode="clip")
    return np.take(table, count, mode="clip")


def summaries(counts: Array, starts: Array) -> Array:
    """Return each context's `total`, `followers`, `once` and `twice`, from its followers' counts.

    `starts` says where each context's counts begin.
    """
    return group_sums(np.array([counts, counts > 0, counts == 1, counts == 2]), starts)
