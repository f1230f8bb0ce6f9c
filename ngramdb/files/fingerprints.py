"""The hash by which a store knows that a file, and the way to read it, have not changed."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ngramdb.files.input_file import InputFile
from ngramdb.files.options import ReadOptions

FINGERPRINT_CHARS = 32
# Stores hold fingerprints that start with exactly these options, whatever their values.
_ALWAYS_HASHED = [
    "include", "exclude", "format", "split", "language", "text_column", "no_header", "delimiter",
    "label_column", "label_from", "encoding", "errors",
]  # fmt: skip


def fingerprint(file: InputFile, options: ReadOptions) -> str:
    """Return a hash of a file's bytes, of any fields given to it, and of its reading options.

    Return "" for a stream, or for a file that can't be read, since reading it will name the error.
    """
    if file.size is None:
        return ""
    digest = started_fingerprint(file, options)
    if file.member:
        digest.update(file.member.mark.encode())
        return str(digest.hexdigest()[:FINGERPRINT_CHARS])
    with suppress(OSError):
        for each in file.part_files() or [file]:
            with each.open() as raw:
                while block := raw.read(1 << 16):
                    digest.update(block)
        return str(digest.hexdigest()[:FINGERPRINT_CHARS])
    return ""


def started_fingerprint(file: InputFile, options: ReadOptions) -> Any:
    """Return the hash of all that comes before a file's bytes in its fingerprint."""
    given = "".join(map(repr, file.parts)) + ("" if file.fields is None else repr(file.fields))
    return hashlib.sha256(_options_to_hash(options, file.format) + given.encode())


@lru_cache(16)
def _options_to_hash(options: ReadOptions, format: str) -> bytes:
    """Return the reading options as the bytes that start a fingerprint's input.

    An option outside `_ALWAYS_HASHED` is included only where it is set, so that adding a new option
    changes no fingerprint. `auto` is hashed as the default that it replaced; a source records which
    of the two it had.
    """
    split = "lines" if options.split == "auto" else options.split
    options = replace(options, include=(), exclude=(), format=format, split=split)
    names = _ALWAYS_HASHED + sorted(options.unusual().keys() - _ALWAYS_HASHED)
    values = ", ".join(f"{name}={getattr(options, name)!r}" for name in names)
    return f"ReadOptions({values})".encode()
