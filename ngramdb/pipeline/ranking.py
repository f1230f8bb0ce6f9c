"""Finding the best of any number of rows, with one byte of memory for each."""

from collections.abc import Iterator

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.spool import Extent, Spool

_UNRANKED = np.uint64(0)  # below the key of any number
_DIGIT_BITS = 16


class Ranking:
    """A value for each of some rows, kept on disk. Higher is better, and NaN is never chosen."""

    def __init__(self) -> None:
        self._spool = Spool(None)
        self._extents: list[Extent] = []
        self.rows = 0

    def add(self, values: Array) -> None:
        """Add the values of the next rows."""
        bits = (values + 0.0).view(np.uint64)  # adding turns -0.0 into 0.0
        keys = np.where(values < 0, ~bits, bits | np.uint64(1 << 63))  # these sort as the values do
        self._add_keys(np.where(np.isnan(values), _UNRANKED, keys))

    def extend(self, other: "Ranking") -> None:
        """Add all the rows of another ranking."""
        for keys in other._blocks():
            self._add_keys(keys)

    def best(self, number: int) -> Array:
        """Return a mask of the best rows. Ties go to the earlier row."""
        threshold, ties = self._threshold(min(number, self.rows))
        mask, done = np.zeros(self.rows, bool), 0
        for keys in self._blocks():
            chosen = mask[done : done + len(keys)]
            chosen[:] = keys > threshold
            equal = np.flatnonzero((keys == threshold) & (keys != _UNRANKED))[:ties]
            chosen[equal] = True
            ties, done = ties - len(equal), done + len(keys)
        return mask

    def _threshold(self, number: int) -> tuple[np.uint64, int]:
        """Return the last key that is among the best, and how many rows with that key are.

        It finds one digit of that key in each pass over the rows.
        """
        found, digits = 0, 1 << _DIGIT_BITS
        for shift in reversed(range(0, 64, _DIGIT_BITS)):
            counts = np.zeros(digits, np.int64)
            for keys in self._blocks():
                starts = keys >> np.uint64(shift)
                alike = starts[starts // digits == found] % digits
                np.add.at(counts, alike.view(np.int64), 1)
            from_top = np.cumsum(counts[::-1])
            digit = digits - 1 - int(from_top.searchsorted(number))
            number -= int(counts[digit + 1 :].sum())
            found = found * digits + digit
        return np.uint64(found), number

    def _add_keys(self, keys: Array) -> None:
        self._extents.append(self._spool.append(keys.tobytes()))
        self.rows += len(keys)

    def _blocks(self) -> Iterator[Array]:
        return (np.frombuffer(self._spool.read(*each), np.uint64) for each in self._extents)
