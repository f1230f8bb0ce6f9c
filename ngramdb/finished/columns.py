"""Arrays that may be larger than memory."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.spool import Spool
from ngramdb.settings import Resources


class Workspace(ExitStack):
    """Makes columns in spill files, and deletes those files when it is closed.

    Without `resources`, the columns stay in memory however large they grow.
    """

    def __init__(self, resources: Resources | None = None) -> None:
        super().__init__()
        self.resources, self._in_memory = resources or Resources.of(memory="1T"), not resources
        self.window_bytes = max(self.resources.memory // 12, 1 << 16)
        self.block_rows = min(max(self.resources.memory // 2500, 16), 1 << 18)

    def column(self, dtype: Any, length: int = 0, value: float = 0) -> "Column":
        """Return a new column that starts with `length` copies of `value`."""
        spool = Spool(self.resources.spill_dir, in_memory=self._in_memory)
        column = Column(self.enter_context(closing(spool)), np.dtype(dtype), self.window_bytes)
        for start in range(0, length, self.block_rows):
            column.append(np.full(min(self.block_rows, length - start), value))
        return column


class Column:
    """An array that can grow, of which only a window is mapped at a time to bound memory."""

    def __init__(self, spool: Spool, dtype: np.dtype[Any], window_bytes: int) -> None:
        self._spool = spool
        self._dtype, self._length = dtype, 0
        self._window_rows = window_bytes // dtype.itemsize

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self._length)
        return self._mapped(start, stop).copy()

    def append(self, values: Array) -> None:
        self._spool.append(np.ascontiguousarray(values, self._dtype).view(np.uint8).data)
        self._length += len(values)

    def take(self, rows: Array) -> Array:
        """Return the values in some rows."""
        values = np.empty(len(rows), self._dtype)
        for window, places, offsets in self._windows_of(rows):
            values[places] = window.take(offsets)
        return values

    def put(self, rows: Array, values: Array) -> None:
        """Set some rows to new values."""
        for window, places, offsets in self._windows_of(rows):
            window[offsets] = values[places]

    def combine(self, operation: np.ufunc, rows: Array, values: Array) -> None:
        """Combine values into some rows with a ufunc such as `np.add`. Rows may be repeated."""
        for window, places, offsets in self._windows_of(rows):
            operation.at(window, offsets, values[places])

    def rows_of(self, values: Array) -> Array:
        """Return the row of each value. The column must be sorted, and hold them all."""
        rows = np.zeros(len(values), np.int64)
        for start in range(0, self._length, self._window_rows):
            window = self._mapped(start, min(start + self._window_rows, self._length))
            places = np.flatnonzero((values >= window[0]) & (values <= window[-1]))
            # A search for values in order stays in the processor's cache.
            places = places.take(values.take(places).argsort())
            rows[places] = start + window.searchsorted(values.take(places))
        return rows

    def _windows_of(self, rows: Array) -> Iterator[tuple[Array, Array | slice, Array]]:
        """Yield each window that has some of the rows, with their places in `rows` and in it."""
        if len(rows):
            first, end = int(rows.min()), int(rows.max()) + 1
            for start in range(first, end, self._window_rows):
                stop = min(start + self._window_rows, end)
                places: Array | slice = slice(None)
                if stop - start < end - first:
                    places = np.flatnonzero((rows >= start) & (rows < stop))
                yield self._mapped(start, stop), places, rows[places] - start

    def _mapped(self, start: int, stop: int) -> Array:
        if stop <= start:
            return np.empty(0, self._dtype)
        size = self._dtype.itemsize
        return np.frombuffer(self._spool.mapped(start * size, (stop - start) * size), self._dtype)
