"""The files that SQLite has open in this process.

POSIX drops all of a process's locks on a file when any descriptor of it is closed. So storage
declares its files here, and whatever opens a file by hand keeps away from them.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakKeyDictionary

Identity = tuple[int, int] | str  # what tells a file from others: see `identity`

LOCK, DRAFT = "-ngramdb-lock", "-ngramdb-draft"  # suffixes no user's file has: they get deleted
SIDE_FILES = ("-wal", "-shm", "-journal", LOCK, DRAFT)

_files: WeakKeyDictionary[object, list[str]] = WeakKeyDictionary()


def own_files(store: str) -> list[str]:
    """Return a store's path, followed by the paths that its side files would have."""
    return [store, *(store + suffix for suffix in SIDE_FILES)]


def declare_open(connection: object, paths: list[str]) -> None:
    """Record that a connection uses these files, until it is declared closed or is collected."""
    _files[connection] = paths


def declare_closed(connection: object) -> None:
    """Record that a connection no longer uses its files."""
    _files.pop(connection, None)


def open_store_files() -> set[Identity]:
    """Return the identities of the files of all open stores, side files included."""
    connections = [reference() for reference in _files.keyrefs()]  # a copy, as threads add to it
    return identities({path for each in connections if each for path in _files.get(each, ())})


def identity(path: str, status: os.stat_result) -> Identity:
    """Return a file's device and inode, which are the same under all its names.

    Some file systems give every file the inode 0, and there its real path has to do.
    """
    if status.st_ino:
        return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))


def identities(paths: Iterable[str]) -> set[Identity]:
    """Return the identity of each of the paths that exists."""
    found = set()
    for path in paths:
        with suppress(OSError):
            found.add(identity(path, os.stat(path)))
    return found


def is_database(path: str) -> bool:
    """Return whether a path holds a SQLite file.

    A store that this process has open is not opened again to check, as that would drop its locks.
    """
    if not os.path.isfile(path):
        return False
    if identities([path]) & open_store_files():
        return True
    with suppress(OSError), open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"
    return False
