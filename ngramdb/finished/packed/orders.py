"""One order of a mapped trie. Every pointer is checked as it is read, so no search can stray."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import InputError
from ngramdb.finished.loops import loops
from ngramdb.finished.packed.array_loops import HINT_BITS
from ngramdb.finished.packed.bits import Field
from ngramdb.finished.packed.layout import RecordLayout


def damaged_trie(cause: str) -> InputError:
    """Return the error for a trie whose records make no sense."""
    return InputError(f"the model file is damaged: {cause}; copy or build it again")


@dataclass(eq=False)
class PackedOrder:
    """The records of one order above the first.

    Attributes:
        steps: The first record whose pointer has each value of the high bits.
        prob_table, backoff_table: What the indices stand for, if the order is quantised.
    """

    layout: RecordLayout
    data: Array
    steps: Array
    prob_table: Array | None
    backoff_table: Array | None

    def words(self, records: Array) -> Array:
        """Return the id of each n-gram's first word."""
        return self._field(records, self.layout.word)

    def probs(self, records: Array) -> Array:
        values = self._field(records, self.layout.prob)
        if self.prob_table is not None:
            return self.prob_table.take(values)
        return -values.astype(np.uint32).view(np.float32)

    def backoffs(self, records: Array) -> Array:
        values = self._field(records, self.layout.backoff)
        if self.backoff_table is not None:
            return self.backoff_table.take(values)
        return values.astype(np.uint32).view(np.float32)

    def pointers(self, records: Array) -> Array:
        """Return where each record's children start in the next order."""
        low = self._field(records, self.layout.pointer)
        if len(self.steps) < 2:
            return low
        high = loops("packed").steps_of(self.steps, self._hints, records)
        return np.asarray(high << self.layout.pointer.bits | low)

    def outer_pointers(self) -> list[int]:
        """Return where the first record's children start, and where the last one's end."""
        records = np.array([0, self.layout.count])
        high = np.maximum(self.steps.searchsorted(records, "right") - 1, 0)
        low = self._field(records, self.layout.pointer)
        return list(map(int, high << self.layout.pointer.bits | low))

    def search(self, starts: Array, stops: Array, words: Array) -> Array:
        """Return the record that has each word among those from a start to a stop, or -1."""
        if len(starts) and (
            starts.min() < 0 or stops.max() > self.layout.count or (starts > stops).any()
        ):
            raise damaged_trie("a pointer is out of range")
        width, ids = self.layout.width, self.layout.ids
        records: Array = loops("packed").search(self.data, width, ids, starts, stops, words)
        return records

    def _field(self, records: Array, field: Field) -> Array:
        return np.asarray(loops("packed").read_field(self.data, self.layout.width, records, field))

    @cached_property
    def _hints(self) -> Array:
        """Return the step of every so many records, to narrow the search for another's."""
        records = np.arange((self.layout.count >> HINT_BITS) + 2) << HINT_BITS
        return self.steps.searchsorted(records, "right") - 1
