"""The one path for every file that a user asks to have written."""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from ngramdb._util.drafts import drafting
from ngramdb._util.open_stores import SIDE_FILES, identities, is_database
from ngramdb.errors import ParameterError, StoreError, require
from ngramdb.settings import StrPath

Guard = Callable[[str], str | None]  # why the file at a real path must not be replaced, if so

COMPRESSION_EXTENSIONS = (".gz", ".bz2", ".xz", ".zst")


@contextmanager
def output_path(target: StrPath, *guards: Guard, most_open: int | None = None) -> Iterator[str]:
    """Yield a hidden path to write to, which replaces the target if the block succeeds."""
    given, path = os.fspath(target), os.path.realpath(target)
    require(
        given != "-", "the output must be a file, so that it can be written whole or not at all"
    )
    if os.path.exists(path) and not os.path.isfile(path):
        raise StoreError(f"cannot write {given}: it is not an ordinary file")
    for guard in *guards, _part_of_a_store:
        if reason := guard(path):
            raise ParameterError(f"{given} is {reason}; choose another path")
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{uuid.uuid4().hex[:8]}.{name[-50:]}")
    try:
        with drafting(draft, path, most_open):
            yield draft
    except OSError as error:
        raise StoreError(f"cannot write {given}: {error.strerror or error}") from error


@contextmanager
def output_file(target: StrPath, *guards: Guard) -> Iterator[BinaryIO]:
    """The same as an open file, compressed if the target's extension says so."""
    from xopen import xopen

    with output_path(target, *guards, _a_database) as draft, open(draft, "wb") as file:
        if extension := compression_of(target):
            with xopen(file, "wb", threads=0, format=extension[1:]) as packed:
                yield packed
        else:
            yield file


def compression_of(path: StrPath) -> str:
    """The extension that names a file's compression, in lower case, or else nothing."""
    extension = os.path.splitext(path)[1].lower()
    return extension if extension in COMPRESSION_EXTENSIONS else ""


def none_of(paths: Iterable[str], reason: str) -> Guard:
    """Guard some files under all their names, and their paths even if nothing is there yet."""

    def guard(path: str) -> str | None:
        listed = list(paths)
        return reason if path in listed or identities([path]) & identities(listed) else None

    return guard


def not_an_input(paths: Iterable[str]) -> Guard:
    """Guard the files that the command is reading."""
    return none_of(paths, "an input of this command, and would be overwritten")


def _part_of_a_store(path: str) -> str | None:
    if any(path.endswith(side) and _a_database(path.removesuffix(side)) for side in SIDE_FILES):
        return "a side file of a store"
    if os.path.exists(path + "-wal"):
        return "a store with side files, which may be in use (if not, delete all three files)"
    return None


def _a_database(path: str) -> str | None:
    return "a database, and would be overwritten" if is_database(path) else None
