"""Text as arrays of bytes, which is split and joined without a Python string for each word."""

import numpy as np

from ngramdb._util.arrays import Array, ranges
from ngramdb._util.loops import loop

LINE_END = "\0"  # the run that stands for a line end

_FIRST_BYTES = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_PIECES_AT_ONCE = 1 << 15
_FILLER = 0xFF  # a byte that UTF-8 never has
_SEPARATORS = bytes.maketrans(b"\t\r\x0b\x0c", b"    ")
_ODD_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)


def fields_between(is_gap: Array) -> tuple[Array, Array]:
    """Return the start and length of each run of bytes that are not gaps.

    The first and last bytes must be gaps.
    """
    edges = np.flatnonzero(is_gap[1:] != is_gap[:-1])
    starts = edges[::2] + 1
    return starts, edges[1::2] + 1 - starts


def split_at_spaces(data: bytes) -> tuple[Array, Array]:
    """Return the start and length of each run between ASCII white space, which must end `data`."""
    edges: Array = np.empty(len(data) + 1, np.int32 if len(data) < 1 << 31 else np.int64)
    count = _find_edges(np.frombuffer(data, np.uint8), edges)
    return edges[:count:2], edges[1:count:2] - edges[:count:2]


@loop(microseconds=0.7)  # with the loops that then look up and score the words
def _find_edges(data: Array, edges: Array) -> int:
    count, was_inside = 0, False
    for i in range(len(data)):
        is_inside = (data[i] != 32) & (data[i] - 9 & 255 > 4)
        edges[count] = i  # it stays only if the count moves on, which saves a branch
        count += is_inside != was_inside
        was_inside = is_inside
    return count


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
        parts = []
        for start in range(0, len(pieces), _PIECES_AT_ONCE):
            some = pieces[start : start + _PIECES_AT_ONCE]
            wanted = ranges(self._starts.take(some), self._sizes.take(some))
            padded = self._cells.take(wanted).view(np.uint8)
            parts.append(padded.compress(padded != _FILLER).data)  # twice as quick as indexing
        return b"".join(parts)


def distinct_runs(text: str) -> tuple[list[str], Array]:
    """Split text at ASCII white space, and return the distinct runs and the text as their indices.

    A text has few distinct runs, so all later work is done once for each. They are listed in order
    of appearance, and a line end is the run LINE_END. No other run may end in NUL.
    """
    data = b" %b%17b" % (text.encode().translate(_SEPARATORS).replace(b"\n", b" \0 "), b"")
    starts, lengths = fields_between(np.frombuffer(data, np.uint8) == ord(" "))
    stops, twins = starts + lengths, _earlier_twins(data, starts, lengths)
    firsts = np.flatnonzero(twins == np.arange(len(twins)))
    index: dict[bytes, int] = {}
    ids = np.empty(len(twins), np.int32)
    ids[firsts] = [
        index.setdefault(data[start:stop], len(index))
        for start, stop in zip(starts[firsts].tolist(), stops[firsts].tolist(), strict=True)
    ]
    return b" ".join(index).decode().split(" ") if index else [], ids.take(twins)


def _earlier_twins(data: bytes, starts: Array, lengths: Array) -> Array:
    """Return for each run the index of an earlier equal one found by hashing, or else its own."""
    cells: Array = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))  # one at every byte
    heads = cells[starts] & _FIRST_BYTES.take(lengths, mode="clip")
    tails = cells[starts + 8] & _FIRST_BYTES.take(lengths - 8, mode="clip")
    slot_bits = len(starts).bit_length() + 1
    hashes = heads * _ODD_MULTIPLIERS[0] + tails * _ODD_MULTIPLIERS[1]
    slots = (hashes >> np.uint64(64 - slot_bits)).view(np.int64)
    # A run of 16 bytes or more isn't told apart by its head and tail, and has no twin.
    long = lengths >= 16
    table = np.empty(1 << slot_bits, np.int64)
    places = np.arange(len(starts))
    table[slots[::-1]] = places[::-1]
    twins: Array = table.take(slots)
    alone = np.flatnonzero((heads.take(twins) != heads) | (tails.take(twins) != tails) | long)
    twins[alone] = alone
    return twins
