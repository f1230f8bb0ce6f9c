"""Writing a file so that it appears whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ngramdb.errors import StoreError
from ngramdb.settings import StrPath


def publish(draft: str, path: str) -> None:
    """Move a finished file into place, durably."""
    with open(draft, "rb+") as file:
        os.fsync(file.fileno())
    os.replace(draft, path)
    with suppress(OSError):  # not every system can sync a folder
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def discard(*paths: str) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            os.unlink(path)


@contextmanager
def atomically(target: StrPath) -> Iterator[str]:
    """Yield a hidden path with the target's extension, and publish it if all goes well."""
    path = os.path.realpath(target)
    if os.path.exists(path) and not os.path.isfile(path):
        raise StoreError(f"cannot write {os.fspath(target)}: it is not an ordinary file")
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{uuid.uuid4().hex[:8]}.{name}")
    try:
        open(draft, "xb").close()
        try:
            yield draft
            publish(draft, path)
        finally:
            discard(draft)
    except OSError as error:
        raise StoreError(f"cannot write {os.fspath(target)}: {error.strerror or error}") from error
