"""Temporary bytes that move to disk once they are large."""

import mmap
import os
import tempfile
from contextlib import suppress
from typing import Any

from ngramdb.errors import StoreError
from ngramdb.messages import option

Extent = tuple[int, int]  # offset and size

_IN_MEMORY_BYTES = 1 << 20


class Spool:
    """An append-only spill file. It has no name, so not even a killed process leaves it behind."""

    def __init__(self, folder: str | None, contents: bytes = b"") -> None:
        self._folder = folder
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=folder)  # noqa: SIM115
        if contents:
            self.append(contents)

    def append(self, data: bytes | memoryview) -> Extent:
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
        """Bytes of the file, to read or change. They are unmapped when the view is dropped."""
        skipped = offset % mmap.ALLOCATIONGRANULARITY
        file = self._file.fileno()  # which moves the bytes to disk, if they aren't there yet
        self._file.flush()
        return memoryview(mmap.mmap(file, skipped + size, offset=offset - skipped))[skipped:]

    def close(self) -> None:
        with suppress(OSError):  # a full disk fails the last flush too
            self._file.close()

    __del__ = close

    def __reduce__(self) -> tuple[Any, ...]:
        """A spool travels from a worker by value."""
        return Spool, (self._folder, self.read(0, -1))
