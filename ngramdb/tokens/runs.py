"""Splitting text at white space without making a Python string for every word.

A text has few distinct runs of non-space characters, so all later work is done once per run.
"""

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.cells import eight_bytes_at, fields_between, first_bytes

LINE_END = "\0"  # the run that stands for a line end

_SEPARATORS = bytes.maketrans(b"\t\r\x0b\x0c", b"    ")
_ODD_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)


def distinct_runs(text: str) -> tuple[list[str], Array]:
    """Split text at ASCII white space, and return the distinct runs and the text as their indices.

    Runs are listed in order of appearance, and a line end is the run LINE_END. No other run may end
    in NUL.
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
    cells = eight_bytes_at(data)
    heads, tails = (
        cells[starts] & first_bytes(lengths),
        cells[starts + 8] & first_bytes(lengths - 8),
    )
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
