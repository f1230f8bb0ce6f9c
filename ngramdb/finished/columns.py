"""Arrays that may be larger than memory."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.spool import Spool
from ngramdb.settings import Resources


class Workspace(ExitStack):
    """Makes columns, and deletes their files at the end."""

    def __init__(self, resources: Resources) -> None:
        super().__init__()
        self.resources = resources
        self.window_bytes = max(resources.memory // 12, 1 << 16)
        self.block_rows = min(max(resources.memory // 2500, 16), 1 << 18)

    def column(self, dtype: Any, length: int = 0, value: float = 0) -> "Column":
        """A column that starts with so many of one value."""
        column = Column(self, np.dtype(dtype))
        for start in range(0, length, self.block_rows):
            column.append(np.full(min(self.block_rows, length - start), value))
        return column


class Column:
    """An array in a spill file. Only a window of it is mapped at a time, to bound the memory."""

    def __init__(self, workspace: Workspace, dtype: np.dtype[Any]) -> None:
        self._spool = workspace.enter_context(closing(Spool(workspace.resources.spill_dir)))
        self._dtype, self._length = dtype, 0
        self._window_rows = workspace.window_bytes // dtype.itemsize

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self._length)
        return self._mapped(start, stop).copy()

    def append(self, values: Array) -> None:
        self._spool.append(np.ascontiguousarray(values, self._dtype).view(np.uint8).data)
        self._length += len(values)

    def take(self, rows: Array) -> Array:
        """The values of some rows."""
        values = np.empty(len(rows), self._dtype)
        for window, places, offsets in self._windows_of(rows):
            values[places] = window.take(offsets)
        return values

    def put(self, rows: Array, values: Array) -> None:
        """Set some rows."""
        for window, places, offsets in self._windows_of(rows):
            window[offsets] = values[places]

    def combine(self, operation: np.ufunc, rows: Array, values: Array) -> None:
        """Apply `np.add`, say, to some rows, which may be repeated."""
        for window, places, offsets in self._windows_of(rows):
            operation.at(window, offsets, values[places])

    def rows_of(self, values: Array) -> Array:
        """In a sorted column, the row of each of some values that it holds."""
        rows = np.zeros(len(values), np.int64)
        for start in range(0, self._length, self._window_rows):
            window = self._mapped(start, min(start + self._window_rows, self._length))
            places = np.flatnonzero((values >= window[0]) & (values <= window[-1]))
            places = places.take(
                values.take(places).argsort()
            )  # the search then stays in the cache
            rows[places] = start + window.searchsorted(values.take(places))
        return rows

    def _windows_of(self, rows: Array) -> Iterator[tuple[Array, Array | slice, Array]]:
        """Each window that has some of the rows, with their places in `rows` and in the window."""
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
