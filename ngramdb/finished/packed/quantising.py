"""Choosing the few values that a quantised trie keeps, by Lloyd's algorithm.

KenLM makes bins that hold equally many n-grams. Here an n-gram counts for more the more often it is
used, which brings a text's scores closer to the exact ones.
"""

from collections.abc import Iterable

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.finished.listing import LOG_ZERO

_CELLS_PER_LOG = 10_000  # values that are closer than this are taken together
_CELLS = int(-2 * LOG_ZERO * _CELLS_PER_LOG) + 1
_ROUNDS = 300
_EVEN_SHARE = 0.01  # of the weight, so that even an n-gram that seems unused has some


def fitted_table(weighted: Iterable[tuple[Array, Array]], size: int) -> Array:
    """Return `size` sorted values that lie close to some log10 values, given the use of each."""
    counts, uses, sums = np.zeros((3, _CELLS))
    for logs, used in weighted:
        cells = ((logs.astype(float) - LOG_ZERO) * _CELLS_PER_LOG).astype(np.int64)
        cells = cells.clip(0, _CELLS - 1)
        for totals, added in (counts, 1.0), (uses, used.astype(float)), (sums, logs.astype(float)):
            np.add.at(totals, cells, added)
    filled = np.flatnonzero(counts)
    counts, uses = counts[filled], uses[filled]
    values = sums[filled] / counts
    if len(values) > size:
        values = _lloyd(
            values, _EVEN_SHARE * counts / counts.sum() + uses / (uses.sum() or 1), size
        )
    table = np.pad(values if len(values) else [0.0], (0, size - max(len(values), 1)), "edge")
    return table.astype("<f4")


def _lloyd(values: Array, weights: Array, size: int) -> Array:
    """Return at most `size` centres that give sorted values a low weighted squared error."""
    # The best centres are as dense as the cube root of the values' density.
    spacing = np.cumsum(np.cbrt(weights * np.gradient(values) ** 2))
    centres = values.take(spacing.searchsorted((np.arange(size) + 0.5) / size * spacing[-1]))
    masses, moments = (np.append(0, np.cumsum(each)) for each in (weights, weights * values))
    for _ in range(_ROUNDS):
        inner = values.searchsorted((centres[1:] + centres[:-1]) / 2)
        bounds = np.unique(np.concatenate([[0], inner, [len(values)]]))
        centres = np.diff(moments.take(bounds)) / np.diff(masses.take(bounds))
    # A bin stands for the mean of its probabilities or weights, and not of their logarithms.
    totals, means = (np.add.reduceat(each, bounds[:-1]) for each in (weights, weights * 10**values))
    return np.asarray(np.log10(means / totals))


def nearest(table: Array, logs: Array) -> Array:
    """Return the place of the value in a sorted table that is nearest to each log10 value."""
    return np.searchsorted((table[1:] + table[:-1]) / 2, logs.astype(np.float32))
