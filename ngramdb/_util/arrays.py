"""Operations on batches of keys.

Keys are a matrix of non-negative integers with one column per key, so that `keys[i]` holds the
i-th token of every n-gram.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_TOKEN_BITS = 31
_FEW_KEYS = 200  # for so few, the number of numpy calls matters more than their speed


def lexical_order(keys: Array) -> Array:
    """Return the permutation that sorts the keys lexicographically, keeping ties in order.

    This is a radix sort whose digits are as many tokens as fit in an int64 beside a position, since
    sorting plain integers is several times faster than `argsort` or `lexsort`.
    """
    size = keys.shape[1]
    if size < _FEW_KEYS:
        return np.lexsort(keys[::-1]) if len(keys) else np.arange(size)
    if len(keys) > 1 and (keys[0] == keys[0, 0]).all():  # as when they all belong to one model
        keys = keys[1:]
    positions = np.arange(size)
    position_bits = size.bit_length()
    token_bits = int(keys.max(initial=1)).bit_length()
    if not (per_pass := (63 - position_bits) // token_bits):  # counts may be that large
        return np.lexsort(keys[::-1])
    order = positions
    for stop in range(len(keys), 0, -per_pass):
        digits = np.zeros(size, np.int64)
        for tokens in keys[max(stop - per_pass, 0) : stop]:
            digits <<= token_bits
            digits |= tokens
        if order is not positions:
            digits = digits.take(order)
        digits <<= position_bits
        digits |= positions
        digits.sort()
        digits &= (1 << position_bits) - 1
        order = digits if order is positions else order.take(digits)
    return order


def group_starts(keys: Array) -> Array:
    """Return the index at which each run of equal keys begins."""
    differs = np.ones(keys.shape[1], bool)
    np.logical_or.reduce(keys[:, 1:] != keys[:, :-1], axis=0, out=differs[1:])
    return differs.nonzero()[0]


def group_numbers(starts: Array, size: int) -> Array:
    """Return the group number of each of `size` items, given where each group starts."""
    return np.repeat(np.arange(len(starts)), np.diff(starts, append=size))


def group_sums(values: Array, starts: Array) -> Array:
    """Return the sum of each group of integers along the last axis, given the groups' starts."""
    if 0 < len(starts) < _FEW_KEYS:
        return np.add.reduceat(values, starts, axis=-1, dtype=np.int64)
    totals = np.cumsum(values, axis=-1, dtype=np.int64)
    sums: Array = totals.take(np.concatenate([starts, values.shape[-1:]])[1:] - 1, axis=-1)
    sums[..., 1:] = np.diff(sums, axis=-1)
    return sums


def exact_sums(values: Array, starts: Array) -> Array:
    """Return the correctly rounded sum of each group of floats, given the groups' starts.

    Such a sum doesn't depend on the order of its terms, and therefore not on token ids either.
    """
    items, stops = values.data, np.append(starts[1:], len(values))
    sums: Array = np.add.reduceat(values, starts, dtype=float)  # exact for up to two terms
    long = np.flatnonzero(stops - starts > 2)
    spans = map(slice, starts[long].tolist(), stops[long].tolist())
    sums[long] = [math.fsum(items[span]) for span in spans]
    return sums


def distinct(keys: Array) -> tuple[Array, Array]:
    """Return the distinct keys in sorted order, and the index of each given key among them."""
    if keys.size and keys[-1].max() < keys.shape[1] and (keys[:-1] == keys[:-1, :1]).all():
        present = np.bincount(keys[-1]) > 0  # only the last row varies, and densely: no sort
        found = keys[:, :1].repeat(np.count_nonzero(present), axis=1)
        found[-1] = np.flatnonzero(present)
        return found, (present.cumsum() - 1)[keys[-1]]
    order = lexical_order(keys)
    ordered = keys.take(order, axis=1)
    starts = group_starts(ordered)
    inverse = np.empty_like(order)
    inverse[order] = group_numbers(starts, len(order))
    return ordered.take(starts, axis=1), inverse


def tallied(keys: Array) -> tuple[Array, Array]:
    """Return the distinct keys in sorted order, and how often each occurs."""
    least = keys.min(axis=1)
    widths = [int(spread).bit_length() for spread in keys.max(axis=1) - least]
    if sum(widths) > 63:
        ordered = keys.take(lexical_order(keys), axis=1)
        starts = group_starts(ordered)
        return ordered.take(starts, axis=1), np.diff(starts, append=keys.shape[1])
    # A whole key fits in one integer, so it can be sorted with no permutation to apply.
    packed = np.zeros(keys.shape[1], np.int64)
    for tokens, low, width in zip(keys, least, widths, strict=True):
        if width:
            packed <<= width
            packed |= tokens - low
    packed.sort()
    starts = group_starts(packed[None])
    packed, found = packed.take(starts), np.empty((len(keys), len(starts)), keys.dtype)
    for row in reversed(range(len(keys))):
        found[row] = (packed & (1 << widths[row]) - 1) + least[row]
        packed >>= widths[row]
    return found, np.diff(starts, append=keys.shape[1])


def paired(parents: Array, tokens: Array) -> Array:
    """Pack each parent and token into one integer, which sorts by parent and then by token."""
    keys: Array = parents.astype(np.int64) << _TOKEN_BITS | tokens
    return keys


def narrowed(counts: Array) -> Array:
    """Return counts as int32 if the sum of any two would fit in one, and otherwise as int64."""
    return counts.astype(np.int32 if counts.max(initial=0) < 1 << 30 else np.int64)


def ranges(starts: Array, lengths: Array) -> Array:
    """Return `range(start, start + length)` for each start and length, joined into one array."""
    ends = np.cumsum(lengths, dtype=lengths.dtype)
    indices = np.repeat(starts - ends + lengths, lengths)
    indices += np.arange(len(indices), dtype=indices.dtype)
    return indices


def slices(weights: Array, limit: int) -> Iterator[slice]:
    """Return consecutive slices of items that each weigh about `limit`, or hold a heavier item."""
    starts = group_starts((np.cumsum(weights) // limit)[None]).tolist()
    return map(slice, starts, [*starts[1:], None])


def log10s(probabilities: Array) -> Array:
    """Return the log10 of each probability, with minus infinity for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.log10(probabilities)


class IdCache:
    """A wrapper that computes a costly function of token ids once for each id asked about.

    The function's values must not be negative, since -1 marks an id that has no value yet.
    """

    def __init__(self, function: Callable[[Array], Array]) -> None:
        self._function = function
        self._values = np.empty(0, np.int64)

    def __call__(self, ids: Array) -> Array:
        values = self._values  # another thread may replace it
        if (shortfall := int(ids.max(initial=0)) + 1 - len(values)) > 0:
            values = self._values = np.pad(values, (0, shortfall), constant_values=-1)
        if len(new := np.unique(ids[values.take(ids) < 0])):
            values[new] = self._function(new)
        return values.take(ids)
