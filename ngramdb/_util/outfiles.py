"""Writing files so that each appears whole or not at all, and never in place of an open store.

POSIX drops all of a process's locks on a file when any descriptor of it is closed. So storage
declares its files here, and whatever opens a file by hand keeps away from them.
"""

import os
import signal
import stat
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO
from weakref import WeakKeyDictionary

from ngramdb.errors import ParameterError, StoreError, require
from ngramdb.settings import StrPath

Identity = tuple[int, int] | str  # what tells a file from others: see `identity`
# Takes a real path, and returns why the file there must not be replaced, or None if it may be.
Guard = Callable[[str], str | None]

LOCK, DRAFT = "-ngramdb-lock", "-ngramdb-draft"  # suffixes no user's file has: they get deleted
SIDE_FILES = ("-wal", "-shm", "-journal", LOCK, DRAFT)

_COMPRESSION_EXTENSIONS = (".gz", ".bz2", ".xz", ".zst")
_EMPTY_ZSTD_FRAME = bytes.fromhex("28b52ffd2000010000")
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_files: WeakKeyDictionary[object, list[str]] = WeakKeyDictionary()  # of each open connection
_drafts: dict[str, int] = {}  # the id of the process that is writing each draft


@contextmanager
def output_file(
    target: StrPath, *guards: Guard, named: StrPath | None = None
) -> Iterator[BinaryIO]:
    """Yield an open binary file, which replaces `target` if the block succeeds.

    The file is compressed if the target's extension says so, or else that of the path that it will
    later be `named`. Raise ParameterError if the target is a database, or if a guard objects to it.
    """
    with output_path(target, *guards, _guard_databases) as draft, open(draft, "wb") as file:
        if extension := compression_of(named or target):
            from xopen import xopen

            with xopen(file, "wb", threads=0, format=extension[1:]) as packed:
                yield packed
            if not file.tell():  # zstd alone writes nothing for no data, which no reader accepts
                file.write(_EMPTY_ZSTD_FRAME)
        else:
            yield file


@contextmanager
def output_path(target: StrPath, *guards: Guard, most_open: int | None = None) -> Iterator[str]:
    """Yield the path of a hidden draft, which replaces `target` if the block succeeds.

    Raise ParameterError if a guard objects to the target. `most_open` limits the file's mode.
    """
    path = _allowed(target, guards)
    folder, name = os.path.split(path)
    # It lacks the target's extension, so that no pattern such as `*.parquet` picks it up.
    draft = os.path.join(folder, f".{uuid.uuid4().hex[:8]}.{name[-50:]}.part")
    with write_errors(target), drafting(draft, path, most_open):
        yield draft


def require_replaceable(target: StrPath, *guards: Guard) -> None:
    """Raise the error with which `output_file` would refuse a target, if any."""
    _allowed(target, [*guards, _guard_databases])


def _allowed(target: StrPath, guards: Iterable[Guard]) -> str:
    """Return a target's real path, or raise an error if it must not be written."""
    given, path = os.fspath(target), os.path.realpath(target)
    require(
        given != "-", "the output must be a file, so that it can be written whole or not at all"
    )
    if os.path.exists(path) and not os.path.isfile(path):
        raise StoreError(f"cannot write {given}: it is not an ordinary file")
    for guard in *guards, _guard_side_files:
        if reason := guard(path):
            raise ParameterError(f"{given} is {reason}; choose another path")
    return path


@contextmanager
def write_errors(target: StrPath) -> Iterator[None]:
    """Turn a failure of the file system in this block into a StoreError that names the target."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot write {os.fspath(target)}: {error.strerror or error}") from error


def compression_of(path: StrPath) -> str:
    """Return a path's compression extension in lower case, such as ".gz", or "" if it has none."""
    name = os.fspath(path).lower()
    return name[name.rfind(".") :] if name.endswith(_COMPRESSION_EXTENSIONS) else ""


def none_of(paths: Iterable[str], reason: str) -> Guard:
    """Return a guard that refuses, with `reason`, to overwrite any of `paths`.

    It knows a file under all its names, and refuses a listed path even if nothing is there yet.
    """
    listed = set(paths)
    files = identities(listed)

    def guard(path: str) -> str | None:
        return reason if path in listed or identities([path]) & files else None

    return guard


def not_an_input(paths: Iterable[str]) -> Guard:
    """Return a guard that refuses to overwrite the files that the command is reading."""
    return none_of(paths, "an input of this command, and would be overwritten")


def _guard_side_files(path: str) -> str | None:
    """Return a reason not to write `path` if it is a side file, or a store that has side files."""
    if any(
        path.endswith(side) and _guard_databases(path.removesuffix(side)) for side in SIDE_FILES
    ):
        return "a side file of a store"
    if os.path.exists(path + "-wal"):
        return "a store with side files, which may be in use (if not, delete all three files)"
    return None


def _guard_databases(path: str) -> str | None:
    """Return a reason not to write `path` if it holds a SQLite database."""
    return "a database, and would be overwritten" if is_database(path) else None


@contextmanager
def drafting(draft: str, path: str, most_open: int | None = None) -> Iterator[None]:
    """Create an empty file at `draft`, and move it to `path` if the block succeeds.

    Nothing is left at `draft` in any case. The new file gets the owner and permissions of the one
    that it replaces, but no permission that is missing from the mode `most_open`.
    """
    # A draft is private while it is written, unless it is a new file with the usual permissions.
    mode = 0o600 if most_open is not None or os.path.exists(path) else 0o666
    with removed_at_end(draft):
        os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
        yield
        with open(draft, "rb+") as file:
            _sync(file.fileno())
        _inherit_permissions(draft, path, most_open)
        os.replace(draft, path)
    with suppress(OSError):  # not every system can sync a folder
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            _sync(folder)
        finally:
            os.close(folder)


def discard(*paths: str) -> None:
    """Delete the files, ignoring any that don't exist."""
    for path in paths:
        with suppress(FileNotFoundError):
            os.unlink(path)


def _inherit_permissions(draft: str, path: str, most_open: int | None) -> None:
    """Give a draft the owner and mode of the file at `path`, limited to the mode `most_open`."""
    mode = most_open
    if os.path.exists(path):
        old = os.stat(path)
        mode = stat.S_IMODE(old.st_mode) & (0o777 if most_open is None else most_open)
        for owner, group in (-1, old.st_gid), (old.st_uid, -1):
            with suppress(OSError, AttributeError):  # only root can give a file away
                os.chown(draft, owner, group)
    if mode is not None:
        with suppress(OSError):  # some file systems have no permissions
            os.chmod(draft, mode)


def _sync(file: int) -> None:
    """Flush an open file or folder all the way to the disk."""
    os.fsync(file)
    if sys.platform == "darwin":  # there, fsync stops at the drive's cache
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)


@contextmanager
def removed_at_end(draft: str) -> Iterator[None]:
    """Delete a draft and its side files when the block ends, even by SIGTERM or SIGHUP.

    Those signals would otherwise end the process without running any `finally`.
    """
    taken = []
    if threading.current_thread() is threading.main_thread():
        taken = [each for each in _ENDING_SIGNALS if signal.getsignal(each) == signal.SIG_DFL]
    _drafts[draft] = os.getpid()
    try:
        for number in taken:
            signal.signal(number, _clean_up_and_end)
        yield
    finally:
        discard(*own_files(draft))
        del _drafts[draft]
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _clean_up_and_end(number: int, _frame: object) -> None:
    """Handle a signal by deleting this process's drafts, then letting it end the process."""
    for draft, process in list(_drafts.items()):
        if process == os.getpid():
            discard(*own_files(draft))
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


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
