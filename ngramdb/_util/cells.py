"""Text as arrays: reading eight bytes at a time, and joining pieces without a string for each."""

import numpy as np

from ngramdb._util.arrays import Array, ranges

PADDING = bytes(24)  # after a buffer, so that a read may run past its last field

_FIRST_BYTES = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_FILLER = 0xFF  # a byte that UTF-8 never has


def eight_bytes_at(data: bytes) -> Array:
    """The little-endian integer that starts at each offset. Index it, since `take` would copy."""
    return np.ndarray(len(data) - 7, "<u8", data, strides=(1,))


def first_bytes(lengths: Array) -> Array:
    """Masks that keep so many bytes of such an integer: none below 0, and all above 8."""
    return _FIRST_BYTES.take(lengths, mode="clip")


def fields_between(is_gap: Array) -> tuple[Array, Array]:
    """The start and length of each run between gaps. The first and last bytes must be gaps."""
    edges = np.flatnonzero(is_gap[1:] != is_gap[:-1])
    starts = edges[::2] + 1
    return starts, edges[1::2] + 1 - starts


class TextPool:
    """Pieces of UTF-8, each padded to whole cells of eight bytes so that it is gathered quickly."""

    def __init__(self, data: bytes, lengths: Array) -> None:
        self.lengths = lengths
        self._sizes = (lengths + 7) // 8
        self._starts = np.cumsum(self._sizes) - self._sizes
        padded = np.full(8 * self._sizes.sum(), _FILLER, np.uint8)
        padded[ranges(8 * self._starts, lengths)] = np.frombuffer(data, np.uint8)
        self._cells = padded.view(np.uint64)

    def join(self, pieces: Array) -> bytes:
        """The pieces with these numbers, end to end."""
        wanted = ranges(self._starts.take(pieces), self._sizes.take(pieces))
        padded = self._cells.take(wanted).view(np.uint8)
        return bytes(padded[padded != _FILLER].data)
