"""Hashing any stretch of a sequence, in constant time."""

from functools import lru_cache

import numpy as np

from ngramdb._util.arrays import Array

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
