"""The bit-packed records of KenLM's trie, whose shape follows from its counts and options."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array

SPARE_BYTES = 8  # after the last record, so that any field can be read as eight bytes


class Field(NamedTuple):
    """Where a field lies in its record, in bits. It has at most 57."""

    start: int
    bits: int

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1


def packed_bytes(records: int, width: int) -> int:
    """Return the size of so many records, with their spare bytes."""
    return (records * width + 7) // 8 + SPARE_BYTES


class RecordWriter:
    """Writes records to a file, a block at a time."""

    def __init__(self, file: BinaryIO, width: int) -> None:
        self._file, self._width = file, width
        self._last_byte = self._last_bits = 0  # of the byte that is only partly filled

    def write(self, columns: Sequence[tuple[Field, Array]]) -> None:
        """Add some records, given the values of each field."""
        starts = self._last_bits + np.arange(len(columns[0][1])) * self._width
        end = self._last_bits + len(starts) * self._width
        cells = np.zeros(end // 64 + 2, "<u8")
        cells[0] = self._last_byte
        for field, given in columns:
            values, places = given.astype(np.uint64), starts + field.start
            shifts = (places & 63).astype(np.uint64)
            np.add.at(cells, places >> 6, values << shifts)
            np.add.at(cells, (places >> 6) + 1, values >> np.uint64(1) >> np.uint64(63) - shifts)
        data = cells.view(np.uint8)
        self._file.write(data[: end // 8].data)
        self._last_byte, self._last_bits = int(data[end // 8]), end % 8

    def finish(self) -> None:
        """Write the last bits, and the spare bytes."""
        self._file.write(bytes([self._last_byte] * bool(self._last_bits)) + bytes(SPARE_BYTES))


UNIGRAM = np.dtype([("prob", "<f4"), ("backoff", "<f4"), ("pointer", "<u8")])


class Quantising(NamedTuple):
    """The bits of an index into the table of probabilities, and into that of back-offs."""

    prob_bits: int
    backoff_bits: int


@dataclass(frozen=True)
class RecordLayout:
    """The fields of one order above the first. The highest has no back-off or pointer.

    Attributes:
        count: The number of n-grams. One more record follows them, to end the last one's children.
        ids: The number of unigrams.
        steps: If pointers are compressed, how many values their high bits take. Those bits are left
            out, and an array gives the first record that has each value.
    """

    count: int
    ids: int
    word: Field
    prob: Field
    backoff: Field
    pointer: Field
    steps: int

    @classmethod
    def of(
        cls, n: int, counts: list[int], quantising: Quantising | None, most_chopped: int | None
    ) -> "RecordLayout":
        """Return the layout of order n. `most_chopped` is None if pointers are not compressed."""
        is_highest, word = n == len(counts), Field(0, counts[0].bit_length())
        if quantising:
            backoff = Field(word.bits, 0 if is_highest else quantising.backoff_bits)
            prob = Field(sum(backoff), quantising.prob_bits)
        else:
            prob = Field(word.bits, 31)  # a float without its sign
            backoff = Field(sum(prob), 0 if is_highest else 32)
        children = 0 if is_highest else counts[n]
        bits, steps = children.bit_length(), 0
        if most_chopped is not None and not is_highest:
            bits -= min(
                range(min(bits, most_chopped) + 1),
                key=lambda chopped: (
                    64 * (children >> bits - chopped) - chopped * (counts[n - 1] + 1)
                ),
            )
            steps = (children >> bits) + 1
        pointer = Field(word.bits + prob.bits + backoff.bits, bits)
        return cls(counts[n - 1], counts[0], word, prob, backoff, pointer, steps)

    @property
    def width(self) -> int:
        """Return the bits of a record."""
        return sum(self.pointer)

    @property
    def record_bytes(self) -> int:
        return packed_bytes(self.count + 1, self.width)

    @property
    def step_bytes(self) -> int:
        """Return the size of the block before the records, with its header and room to align it."""
        return 8 * (1 + self.steps) + 7 if self.steps else 0
