"""The longest stretch that each of many sequences shares with some others, in n log n time.

Suffixes are sorted by doubling. The best partner of a suffix is then the nearest of the other side
in that order, however repetitive the text is.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array, distinct, group_starts
from ngramdb.finished.hashed.keys import MURMUR_FACTOR

_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2^64


class StretchHashes:
    """A polynomial hash of any stretch of a sequence, from two running sums."""

    def __init__(self, values: Array) -> None:
        powers, self._inverses = (
            table[: len(values) + 1] for table in _powers(len(values).bit_length())
        )
        scrambled = (values.astype(np.uint64) + np.uint64(1)) * np.uint64(MURMUR_FACTOR)
        self._sums = np.zeros(len(values) + 1, np.uint64)
        np.cumsum((scrambled ^ scrambled >> np.uint64(29)) * powers[:-1], out=self._sums[1:])

    def at(self, starts: Array, lengths: Array | int) -> Array:
        """Of some stretches."""
        sums = self._sums.take(np.add(starts, lengths), mode="clip") - self._sums.take(starts)
        return np.asarray(sums * self._inverses.take(starts))

    def of_length(self, length: int) -> Array:
        """Of every stretch of one length."""
        sums = self._sums[length:] - self._sums[:-length]
        sums *= self._inverses[: len(sums)]
        return sums


@lru_cache(3)
def _powers(bits: int) -> tuple[Array, Array]:
    tables = np.array([[_BASE], [pow(_BASE, -1, 1 << 64)]], np.uint64).repeat(1 << bits, axis=1)
    tables[:, 0] = 1
    powers, inverses = np.cumprod(tables, axis=1)
    return powers, inverses


class Shared(NamedTuple):
    """For each owner that has one: the longest stretch, and its first place on either side."""

    owners: Array
    lengths: Array
    places: Array
    other_places: Array


def longest_shared(ours: Array, owners: Array, theirs: Array) -> Shared:
    """A negative value on either side is a gap that no stretch crosses. Both must end with one.

    `owners` says whose each of our places is.
    """
    values = np.concatenate([ours, theirs], dtype=np.int64)
    gaps = np.flatnonzero(values < 0)
    values[gaps] = values.max() + 1 + np.arange(len(gaps))  # each unlike any other value
    room = gaps.take(gaps.searchsorted(np.arange(len(values)))) - np.arange(len(values))
    order, hashes = _sorted_suffixes(values), StretchHashes(values)

    def agree(first: Array, second: Array, lengths: Array) -> Array:
        return np.asarray(hashes.at(first, lengths) == hashes.at(second, lengths))

    their_ranks = np.flatnonzero(order >= len(ours))
    ranks = np.flatnonzero((order < len(ours)) & (room.take(order) > 0))
    places, following = order.take(ranks), their_ranks.searchsorted(ranks)
    lengths = np.zeros(len(places), np.int64)
    for neighbour in following - 1, following:
        others = order.take(their_ranks.take(neighbour, mode="clip"))
        most = np.minimum(room.take(places), room.take(others))
        lengths = np.maximum(lengths, _largest(most, partial(agree, places, others)))
    best = np.lexsort([places, -lengths, owners.take(places)])
    best = best.take(group_starts(owners.take(places.take(best))[None]))
    best = best[lengths.take(best) > 0]
    ranks, places, lengths = ranks.take(best), places.take(best), lengths.take(best)

    # All suffixes that start with a stretch lie together. Of theirs, take the earliest.
    down = _largest(ranks, lambda steps: agree(places, order.take(ranks - steps), lengths))
    up = _largest(
        len(order) - 1 - ranks, lambda steps: agree(places, order.take(ranks + steps), lengths)
    )
    spans = zip((ranks - down).tolist(), (ranks + up + 1).tolist(), strict=True)
    candidates = np.where(order >= len(ours), order, len(order))
    others = np.array([candidates[start:stop].min() for start, stop in spans], np.int64)
    for n, (place, other) in enumerate(zip(places.tolist(), others.tolist(), strict=True)):
        first, second = values[place : place + lengths[n]], values[other : other + lengths[n]]
        differs = np.append(first[: len(second)] != second, True)  # hashes only propose
        lengths[n] = differs.argmax()
    return Shared(owners.take(places), lengths, places, others - len(ours))


def _sorted_suffixes(values: Array) -> Array:
    known, (found, ranks) = 1, distinct(values[None])
    while found.shape[1] < len(values):
        found, ranks = distinct(np.array([ranks, np.roll(ranks, -known)]))
        known *= 2
    order = np.empty_like(ranks)
    order[ranks] = np.arange(len(ranks))
    return order


def _largest(most: Array, holds: Callable[[Array], Array]) -> Array:
    """For each item, the largest number up to its most for which a test holds. It holds for 0."""
    found = np.zeros_like(most)
    for bit in reversed(range(int(most.max(initial=0)).bit_length())):
        tried = np.minimum(found + (1 << bit), most)
        found = np.where(holds(tried), tried, found)
    return found
