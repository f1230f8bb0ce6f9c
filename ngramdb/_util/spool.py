"""Temporary files and arrays that stay in memory while they are small."""

import io
import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import StoreError, option
from ngramdb.settings import Resources

Extent = tuple[int, int]  # offset and size

_IN_MEMORY_BYTES = 1 << 20


class Spool:
    """An append-only spill file. It has no name, so not even a killed process leaves it behind.

    With `in_memory` it never moves to disk, and can't grow while a view from `mapped` is in use.
    """

    def __init__(self, folder: str | None, contents: bytes = b"", in_memory: bool = False) -> None:
        self._folder = folder
        spooled = partial(tempfile.SpooledTemporaryFile, _IN_MEMORY_BYTES, dir=folder)
        self._file = io.BytesIO() if in_memory else spooled()
        if contents:
            self.append(contents)

    def append(self, data: bytes | memoryview) -> Extent:
        """Write bytes at the end of the file, and return their offset and size."""
        try:
            offset = self._file.seek(0, os.SEEK_END)
            size = self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise StoreError(
                f"cannot write a spill file in {self._folder or tempfile.gettempdir()}: "
                f"{error.strerror}; free some space there, or choose another with "
                f"{option('spill_dir')}"
            ) from error
        return offset, size

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def mapped(self, offset: int, size: int) -> memoryview:
        """Map a part of the file into memory for reading or writing, until the view is dropped."""
        if isinstance(self._file, io.BytesIO):
            return self._file.getbuffer()[offset : offset + size]
        skipped = offset % mmap.ALLOCATIONGRANULARITY
        file = self._file.fileno()  # which moves the bytes to disk, if they aren't there yet
        self._file.flush()
        return memoryview(mmap.mmap(file, skipped + size, offset=offset - skipped))[skipped:]

    def close(self) -> None:
        try:  # noqa: SIM105  # at exit, `suppress` may have gone before the last spool does
            self._file.close()
        except (OSError, BufferError):  # a full disk fails the last flush too
            pass

    __del__ = close

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the spool with all its bytes, so that a worker can send it back."""
        return Spool, (self._folder, self.read(0, -1))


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
