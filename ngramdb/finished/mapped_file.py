"""A model file that is mapped into memory, and that must not change while it is in use."""

import hashlib
import mmap
import os
import weakref

from ngramdb.errors import StoreError

_SAMPLES, _SAMPLE_BYTES = 64, 16_384


class MappedFile:
    """A file's bytes in `data`, with a `fingerprint` of what they were when it was opened.

    Moving another file to its path does no harm. Writing into it changes `data`, and reading past
    its new end kills the process, so call `require_unchanged` before each query.
    """

    def __init__(self, path: str) -> None:
        self._path, self._file = path, os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file).atexit = False
        status = os.fstat(self._file)
        self._stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        self.data = mmap.mmap(self._file, 0, access=mmap.ACCESS_READ)
        self.fingerprint = _fingerprint(self.data)

    def require_unchanged(self) -> None:
        """Raise `StoreError` if the file has been overwritten with other bytes."""
        status = os.fstat(self._file)
        stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if stamp == self._stamp:
            return
        # The times also change with `touch`, `chmod` and `mv`.
        if status.st_size != len(self.data) or _fingerprint(self.data) != self.fingerprint:
            raise StoreError(
                f"{self._path} was overwritten while it was in use; load it again, or restart the "
                "server. To replace a binary safely, write a new file and rename it, as mv does"
            )
        self._stamp = stamp


def fingerprint_of(path: str) -> str:
    """Return the fingerprint of a file, or "" if it is empty and so can't be mapped."""
    return MappedFile(path).fingerprint if os.path.getsize(path) else ""


def _fingerprint(data: mmap.mmap) -> str:
    """Return a file's size and a hash of at most a megabyte of it, taken at even steps.

    Hashing all of a large model would make it slow to open. Settings files hold fingerprints, so
    the recipe must not change.
    """
    digest = hashlib.sha256()
    for start in range(0, len(data), max(-(-len(data) // _SAMPLES), _SAMPLE_BYTES)):
        digest.update(data[start : start + _SAMPLE_BYTES])
    return f"{len(data)}:{digest.hexdigest()}"
