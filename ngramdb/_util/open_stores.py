"""The files that SQLite has open in this process.

POSIX drops all of a process's locks on a file when any descriptor of it is closed. So storage
declares its files here, and whatever opens a file by hand keeps away from them.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakKeyDictionary

Identity = tuple[int, int]  # a file's device and inode, which all its names share

_files: WeakKeyDictionary[object, list[str]] = WeakKeyDictionary()


def declare_open(connection: object, paths: list[str]) -> None:
    """These files are in use until the connection is declared closed, or is collected."""
    _files[connection] = paths


def declare_closed(connection: object) -> None:
    _files.pop(connection, None)


def open_store_files() -> set[Identity]:
    """The files of all open stores, side files included."""
    connections = [reference() for reference in _files.keyrefs()]  # a copy, as threads add to it
    return identities({path for each in connections if each for path in _files.get(each, ())})


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def identities(paths: Iterable[str]) -> set[Identity]:
    """The identities of those paths that exist."""
    found = set()
    for path in paths:
        with suppress(OSError):
            found.add(identity(os.stat(path)))
    return found
