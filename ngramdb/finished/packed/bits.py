"""Records of unsigned fields that are packed without gaps, lowest bit first."""

from collections.abc import Sequence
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
