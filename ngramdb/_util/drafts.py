"""Atomic writes: a file is drafted under another name, and appears whole or not at all."""

import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ngramdb._util.open_stores import own_files

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_drafts: dict[str, int] = {}  # the id of the process that is writing each draft


@contextmanager
def drafting(draft: str, path: str, most_open: int | None = None) -> Iterator[None]:
    """Create an empty file at `draft`, and move it to `path` if the block succeeds.

    Nothing is left at `draft` in any case. The new file gets the owner and permissions of the one
    that it replaces, but no permission that is missing from the mode `most_open`.
    """
    # A draft is private while it is written, unless it is a new file with the usual permissions.
    mode = 0o600 if most_open is not None or os.path.exists(path) else 0o666
    with _removed_at_end(draft):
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
def _removed_at_end(draft: str) -> Iterator[None]:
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
