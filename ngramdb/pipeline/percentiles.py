"""Percentiles of any number of values, in bounded memory."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

_DIGITS = 3  # so a value moves by at most 0.5%


def rounded_counts(values: Sequence[float | None]) -> Counter[float]:
    """Return how often each value occurs, once rounded. The counts of two lists can be added."""
    numbers = np.array(values, float)
    numbers = numbers[~np.isnan(numbers)]
    with np.errstate(all="ignore"):
        scales = 10 ** (np.floor(np.log10(np.abs(numbers))) - _DIGITS + 1)
        rounded = np.round(numbers / scales) * scales
    distinct, counts = np.unique(np.where(np.isnan(rounded), numbers, rounded), return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def deciles(counts: Counter[float]) -> list[float] | None:
    """Return the 10th, 20th … 90th percentile, as numpy defines them, or None without values."""
    if not counts:
        return None
    values, times = np.array(sorted(counts.items())).T
    ends = np.cumsum(times)
    ranks = np.arange(1, 10) * (ends[-1] - 1) / 10
    below, above = (values[ends.searchsorted(f(ranks), "right")] for f in (np.floor, np.ceil))
    with np.errstate(invalid="ignore"):
        between = np.where(below == above, below, below * (1 - ranks % 1) + above * (ranks % 1))
    return [float(f"{value:.{_DIGITS + 1}g}") for value in between.tolist()]
