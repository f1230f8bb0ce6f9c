"""The folders that hold users' text during a request, and the deletion of a killed server's."""

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ngramdb._util.outfiles import LOCK, write_errors
from ngramdb.db.write_lock import free_turn, writers_turn

_PREFIX = "ngramdb-server-"


@contextmanager
def temporary_folder() -> Iterator[str]:
    """Yield a new private folder. A lock beside it shows other servers that it is in use."""
    with write_errors("a temporary folder"):
        folder = os.path.join(os.path.abspath(tempfile.gettempdir()), _PREFIX + uuid.uuid4().hex)
    with writers_turn(folder):
        with write_errors(folder):
            os.mkdir(folder, 0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def delete_abandoned() -> None:
    """Delete this user's temporary folders whose servers have died."""
    with suppress(OSError):  # a server that only reads needs no such folder
        for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*{LOCK}"):
            with suppress(FileNotFoundError):
                if sys.platform == "win32" or lock.lstat().st_uid == os.getuid():
                    with free_turn(folder := str(lock).removesuffix(LOCK)) as is_abandoned:
                        if is_abandoned:
                            shutil.rmtree(folder, ignore_errors=True)
