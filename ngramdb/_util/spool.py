"""Temporary files and arrays that stay in memory while they are small."""

import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import StoreError, option
from ngramdb.settings import Resources

Extent = tuple[int, int]  # offset and size

_IN_MEMORY_BYTES = 1 << 20


class Spool:
    """An append-only spill file. It has no name, so not even a killed process leaves it behind.

    It moves to disk once it has more than `held` bytes.
    """

    def __init__(
        self, folder: str | None, contents: bytes = b"", held: int = _IN_MEMORY_BYTES
    ) -> None:
        self._folder = folder
        self._file = tempfile.SpooledTemporaryFile(held, dir=folder)  # noqa: SIM115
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

    def mapped(self) -> mmap.mmap:
        """Map the file for reading or writing. The pages that are used stay until it is dropped."""
        return mmap.mmap(self._file.fileno(), 0)

    def close(self) -> None:
        try:  # noqa: SIM105  # at exit, `suppress` may have gone before the last spool does
            self._file.close()
        except OSError:  # a full disk fails the last flush too
            pass

    __del__ = close

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the spool with all its bytes, so that a worker can send it back."""
        return Spool, (self._folder, self.read(0, -1))


class Workspace(ExitStack):
    """Makes columns, which move to spill files once they have together taken `room` bytes.

    Closing it deletes those files.
    """

    def __init__(self, resources: Resources, room: float = 0) -> None:
        super().__init__()
        self.resources, self.room, self.has_spilled = resources, room, False
        self.window_bytes = max(resources.memory // 32, 1 << 16)
        self.block_rows = min(max(resources.memory // 2500, 16), 1 << 18)

    def column(self, dtype: Any, length: int = 0, value: float = 0, size: int = 0) -> "Column":
        """Return a new column with `length` copies of `value`, which may grow to about `size`."""
        column = Column(self, np.dtype(dtype), max(length, size))
        for start in range(0, length, self.block_rows):
            column.append(np.full(min(self.block_rows, length - start), value))
        return column


class Column:
    """An array that can grow. If it is on disk, only a window of it is in memory at a time."""

    def __init__(self, workspace: Workspace, dtype: np.dtype[Any], size: int) -> None:
        self._workspace, self.dtype, self._length = workspace, dtype, 0
        self._window_rows = workspace.window_bytes // dtype.itemsize
        self._spool: Spool | None = None
        self._array = self._filled = np.empty(0, dtype)  # unless it has a spool
        if size * dtype.itemsize > workspace.room:
            self._spill()
        elif size:
            self._array = np.empty(size, dtype)  # which takes memory only as it is filled

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: slice) -> Array:
        return self.view()[rows].copy()

    def view(self) -> Array:
        """Return the whole column. Use only rows that are `nearby`, and then drop it."""
        if self._spool and self._length:
            return np.frombuffer(self._spool.mapped(), self.dtype)
        return self._filled

    def nearby(self, rows: Array) -> Iterator[Array | slice]:
        """Yield the places among `rows` of each group that lies within one window."""
        if not (self._spool and len(rows)) or np.ptp(rows) < self._window_rows:
            yield slice(None)
        else:
            windows = rows // self._window_rows
            for window in np.flatnonzero(np.bincount(windows)):
                yield np.flatnonzero(windows == window)

    def append(self, values: Array) -> None:
        values = np.ascontiguousarray(values, self.dtype)
        if not self._spool and values.nbytes > self._workspace.room:
            self._spill()
        start, self._length = self._length, self._length + len(values)
        if self._spool:
            self._spool.append(values.view(np.uint8).data)
            return
        if self._length > len(self._array):
            self._array = np.empty(2 * self._length, self.dtype)
            self._array[:start] = self._filled
        self._filled = self._array[: self._length]
        self._filled[start:] = values
        self._workspace.room -= values.nbytes

    def take(self, rows: Array) -> Array:
        """Return the values in some rows."""
        if not self._spool:
            return self._filled.take(rows)
        values = np.empty(len(rows), self.dtype)
        for places in self.nearby(rows):
            values[places] = self.view().take(rows[places])
        return values

    def put(self, rows: Array, values: Array) -> None:
        """Set some rows to new values."""
        for places in self.nearby(rows):
            self.view()[rows[places]] = values[places]

    def combine(self, operation: np.ufunc, rows: Array, values: Array) -> None:
        """Combine values into some rows with a ufunc such as `np.add`. Rows may be repeated."""
        for places in self.nearby(rows):
            operation.at(self.view(), rows[places], values[places])

    def converted(self, dtype: Any) -> "Column":
        """Return a copy with another type."""
        copy, step = self._workspace.column(dtype), self._workspace.block_rows
        for start in range(0, len(self), step):
            copy.append(self[start : start + step])
        return copy

    def _spill(self) -> None:
        workspace, held = self._workspace, self._filled.view(np.uint8).data
        self._spool = workspace.enter_context(closing(Spool(workspace.resources.spill_dir, held=1)))
        self._spool.append(held)
        workspace.room, workspace.has_spilled = workspace.room + len(held), True
        self._array = self._filled = np.empty(0, self.dtype)
