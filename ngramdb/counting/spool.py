"""A temporary file that stays in memory while it is small."""

import io
import mmap
import os
import tempfile
from functools import partial
from typing import Any

from ngramdb.errors import StoreError
from ngramdb.messages import option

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
