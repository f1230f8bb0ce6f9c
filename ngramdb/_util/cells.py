"""Text as arrays: reading eight bytes at a time, and joining pieces without a string for each."""

import numpy as np

from ngramdb._util.arrays import Array, ranges

PADDING = bytes(24)  # after a buffer, so that a read may run past its last field

_FIRST_BYTES = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_FILLER = 0xFF  # a byte that UTF-8 never has


def eight_bytes_at(data: bytes) -> Array:
    """Return a view whose i-th item is the eight bytes at offset i, as a little-endian integer.

    Index the view with brackets, since `take` would copy all of it.
    """
    return np.ndarray(len(data) - 7, "<u8", data, strides=(1,))


def first_bytes(lengths: Array) -> Array:
    """Return masks that keep the first `lengths` bytes of little-endian 64-bit integers.

    A length below 0 keeps no byte, and one above 8 keeps them all.
    """
    return _FIRST_BYTES.take(lengths, mode="clip")


def fields_between(is_gap: Array) -> tuple[Array, Array]:
    """Return the start and length of each run of bytes that are not gaps.

    The first and last bytes must be gaps.
    """
    edges = np.flatnonzero(is_gap[1:] != is_gap[:-1])
    starts = edges[::2] + 1
    return starts, edges[1::2] + 1 - starts


class TextPool:
    """Numbered pieces of UTF-8 that can be joined quickly in any order.

    Each piece is padded to whole cells of eight bytes, so that it is copied a cell at a time.
    """

    def __init__(self, data: bytes, lengths: Array) -> None:
        self.lengths = lengths
        self._sizes = (lengths + 7) // 8
        self._starts = np.cumsum(self._sizes) - self._sizes
        padded = np.full(8 * self._sizes.sum(), _FILLER, np.uint8)
        padded[ranges(8 * self._starts, lengths)] = np.frombuffer(data, np.uint8)
        self._cells = padded.view(np.uint64)

    def join(self, pieces: Array) -> bytes:
        """Return the pieces with these numbers, joined end to end."""
        wanted = ranges(self._starts.take(pieces), self._sizes.take(pieces))
        padded = self._cells.take(wanted).view(np.uint8)
        return bytes(padded[padded != _FILLER].data)
