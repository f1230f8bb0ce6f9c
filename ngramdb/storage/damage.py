"""The one place where a failure inside a store is put in a user's terms."""

import json
import sqlite3
import traceback
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from ngramdb.errors import DamageError, NgramDBError, StoreError
from ngramdb.storage.interrupts import interruption

DATABASE_ERRORS = (sqlite3.Error, sa.exc.DBAPIError)

# Code in these packages works on nothing but the file's values and arguments that were checked.
# So when it trips over a value, such as a count of the wrong sign or a huge id, the file gave it.
_FED_BY_THE_FILE = ("ngramdb.storage.", "ngramdb.smoothing.", "ngramdb.lm.", "ngramdb.counting.")
_BAD_VALUES = (ArithmeticError, LookupError, TypeError, ValueError, AttributeError)


def damaged(what: str) -> DamageError:
    """The error for something that no release would have written."""
    return DamageError(f"the store is damaged: {what}; run check, and restore it from a backup")


def checksum(*values: object) -> int:
    """For the few rows that can't be worked out again from the kept text."""
    return zlib.crc32(json.dumps(values).encode())


def not_a_store(path: str) -> StoreError:
    """The error for a file that is something else."""
    return StoreError(
        f"{path} is not an ngramdb store; the store's path comes before any text's or model file's"
    )


def error_name(error: BaseException) -> str:
    """SQLite's name for an error, such as SQLITE_BUSY."""
    return getattr(error, "sqlite_errorname", "")


@contextmanager
def in_users_terms(path: str) -> Iterator[None]:
    """Raise `user_error`s."""
    try:
        yield
    except Exception as error:
        if clearer := user_error(error, path):
            raise clearer from error
        raise


def user_error(failure: BaseException, path: str) -> BaseException | None:
    """What to raise in place of a failure, or None if it has nothing to do with the file."""
    if isinstance(failure, DATABASE_ERRORS):
        return _sqlite_error(getattr(failure, "orig", failure), path)
    if isinstance(failure, _BAD_VALUES) and not isinstance(failure, NgramDBError):
        modules = (
            f.f_globals.get("__name__", "") for f, _ in traceback.walk_tb(failure.__traceback__)
        )
        ours = [module for module in modules if module.startswith("ngramdb.")]
        culprits = [module for module in ours if not module.startswith("ngramdb._util.")]
        if culprits and culprits[-1].startswith(_FED_BY_THE_FILE):
            return damaged(f"{path} holds a value that makes no sense ({failure!r})")
    return None


def _sqlite_error(error: BaseException, path: str) -> BaseException:
    name = error_name(error)
    if name == "SQLITE_INTERRUPT":
        return interruption()
    if name == "SQLITE_NOTADB":
        return not_a_store(path)
    if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return StoreError(
            f"{path}: {error}; nothing was changed. The disk may be full: "
            "a write needs free space of up to the store's size"
        )
    if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
        return StoreError(
            f"{path}: {error}; check the permissions of the file, of its -wal and -shm files, "
            "and of its folder"
        )
    if name.startswith("SQLITE_BUSY"):
        return StoreError(f"{path} is locked by another program; close that and try again")
    # The statements are sound, so a missing column or a broken constraint is the file's fault too.
    return DamageError(f"{path} is damaged or truncated ({error}); restore it from a backup")
