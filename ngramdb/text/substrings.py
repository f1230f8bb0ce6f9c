"""Finding the longest stretch that each of many sequences shares with others, in n log n time.

Suffixes are sorted by prefix doubling. The best partner of a suffix is then the nearest suffix of
the other side in that order, however repetitive the text is.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array, distinct, group_starts

_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2^64
_SCRAMBLER = 0xC6A4A7935BD1E995  # any odd number with well-mixed bits


class StretchHashes:
    """A table that gives a polynomial hash of any stretch of a sequence from two prefix sums."""

    def __init__(self, values: Array) -> None:
        powers, self._inverses = (
            table[: len(values) + 1] for table in _powers(len(values).bit_length())
        )
        scrambled = (values.astype(np.uint64) + np.uint64(1)) * np.uint64(_SCRAMBLER)
        self._sums = np.zeros(len(values) + 1, np.uint64)
        np.cumsum((scrambled ^ scrambled >> np.uint64(29)) * powers[:-1], out=self._sums[1:])

    def at(self, starts: Array, lengths: Array | int) -> Array:
        """Return the hashes of the stretches with these starts and lengths."""
        sums = self._sums.take(np.add(starts, lengths), mode="clip") - self._sums.take(starts)
        return np.asarray(sums * self._inverses.take(starts))

    def of_length(self, length: int) -> Array:
        """Return the hash of every stretch of one length, in order of start."""
        sums = self._sums[length:] - self._sums[:-length]
        sums *= self._inverses[: len(sums)]
        return sums


@lru_cache(3)
def _powers(bits: int) -> tuple[Array, Array]:
    """Return the first 2^bits powers of the hash's base, and of its inverse, modulo 2^64."""
    tables = np.array([[_BASE], [pow(_BASE, -1, 1 << 64)]], np.uint64).repeat(1 << bits, axis=1)
    tables[:, 0] = 1
    powers, inverses = np.cumprod(tables, axis=1)
    return powers, inverses


class SharedStretches(NamedTuple):
    """Each owner's longest shared stretch: its length, and its first place on each side."""

    owners: Array
    lengths: Array
    places: Array
    other_places: Array


def longest_shared(ours: Array, owners: Array, theirs: Array) -> SharedStretches:
    """Return the longest stretch that each owner's part of `ours` shares with `theirs`.

    `owners` gives the owner of each place in `ours`. An owner that shares nothing is left out. A
    negative value is a gap that no stretch crosses, and both sequences must end with one.
    """
    values = np.concatenate([ours, theirs], dtype=np.int64)
    gaps = np.flatnonzero(values < 0)
    values[gaps] = values.max() + 1 + np.arange(len(gaps))  # each unlike any other value
    room = gaps.take(gaps.searchsorted(np.arange(len(values)))) - np.arange(len(values))
    order, hashes = _suffix_array(values), StretchHashes(values)

    def agree(first: Array, second: Array, lengths: Array) -> Array:
        """Return whether the stretches that start at `first` and `second` have equal hashes."""
        return np.asarray(hashes.at(first, lengths) == hashes.at(second, lengths))

    their_ranks = np.flatnonzero(order >= len(ours))
    ranks = np.flatnonzero((order < len(ours)) & (room.take(order) > 0))
    places, following = order.take(ranks), their_ranks.searchsorted(ranks)
    lengths = np.zeros(len(places), np.int64)
    for neighbour in following - 1, following:
        others = order.take(their_ranks.take(neighbour, mode="clip"))
        most = np.minimum(room.take(places), room.take(others))
        lengths = np.maximum(lengths, _bisect_largest(most, partial(agree, places, others)))
    best = np.lexsort([places, -lengths, owners.take(places)])
    best = best.take(group_starts(owners.take(places.take(best))[None]))
    best = best[lengths.take(best) > 0]
    ranks, places, lengths = ranks.take(best), places.take(best), lengths.take(best)

    # All suffixes that start with a stretch lie together. Of theirs, take the earliest.
    down = _bisect_largest(ranks, lambda steps: agree(places, order.take(ranks - steps), lengths))
    up = _bisect_largest(
        len(order) - 1 - ranks, lambda steps: agree(places, order.take(ranks + steps), lengths)
    )
    spans = zip((ranks - down).tolist(), (ranks + up + 1).tolist(), strict=True)
    candidates = np.where(order >= len(ours), order, len(order))
    others = np.array([candidates[start:stop].min() for start, stop in spans], np.int64)
    for n, (place, other) in enumerate(zip(places.tolist(), others.tolist(), strict=True)):
        first, second = values[place : place + lengths[n]], values[other : other + lengths[n]]
        differs = np.append(first[: len(second)] != second, True)  # hashes can collide
        lengths[n] = differs.argmax()
    return SharedStretches(owners.take(places), lengths, places, others - len(ours))


def _suffix_array(values: Array) -> Array:
    """Return the start of each suffix of `values`, in the sorted order of the suffixes."""
    known, (found, ranks) = 1, distinct(values[None])
    while found.shape[1] < len(values):
        found, ranks = distinct(np.array([ranks, np.roll(ranks, -known)]))
        known *= 2
    order = np.empty_like(ranks)
    order[ranks] = np.arange(len(ranks))
    return order


def _bisect_largest(most: Array, holds: Callable[[Array], Array]) -> Array:
    """Return for each item the largest number up to `most` that passes a test, by binary search.

    `holds` tests one number for each item. It must hold from 0 up to some number, and not beyond.
    """
    found = np.zeros_like(most)
    for bit in reversed(range(int(most.max(initial=0)).bit_length())):
        tried = np.minimum(found + (1 << bit), most)
        found = np.where(holds(tried), tried, found)
    return found
