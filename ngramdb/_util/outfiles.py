"""Safe writing of the files that users ask for. Every output goes through this module."""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from ngramdb._util.drafts import drafting
from ngramdb._util.open_stores import SIDE_FILES, identities, is_database
from ngramdb.errors import ParameterError, StoreError, require
from ngramdb.settings import StrPath

# Takes a real path, and returns why the file there must not be replaced, or None if it may be.
Guard = Callable[[str], str | None]

COMPRESSION_EXTENSIONS = (".gz", ".bz2", ".xz", ".zst")
_EMPTY_ZSTD_FRAME = bytes.fromhex("28b52ffd2000010000")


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
        may_be_open = os.name == "nt" and isinstance(error, PermissionError) and error.filename2
        hint = "; Windows can't replace a file that a program has open" if may_be_open else ""
        cause = error.strerror or error
        raise StoreError(f"cannot write {os.fspath(target)}: {cause}{hint}") from error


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


def compression_of(path: StrPath) -> str:
    """Return a path's compression extension in lower case, such as ".gz", or "" if it has none."""
    extension = os.path.splitext(path)[1].lower()
    return extension if extension in COMPRESSION_EXTENSIONS else ""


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
