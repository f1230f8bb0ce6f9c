"""Fingerprints of files, by which an unchanged file is known without tokenising it again."""

import hashlib
import os
from contextlib import suppress
from dataclasses import fields, replace
from functools import lru_cache

from ngramdb.inputs.files import InputFile
from ngramdb.inputs.options import ReadOptions

# Stores hold fingerprints that start with exactly the first twelve options, whatever their values.
_ALWAYS_HASHED = [each.name for each in fields(ReadOptions)][:12]


def fingerprint(file: InputFile, options: ReadOptions, data: bytes | None = None) -> str:
    """Return a hash of a file's bytes, of any fields given to it, and of its reading options.

    Give the bytes as `data` if they are at hand.
    Return "" for a stream, or for a file that can't be read, since reading it will name the error.
    """
    if file.size is not None:
        digest = hashlib.sha256(_options_to_hash(options, file.format))
        digest.update("".join(map(repr, file.members)).encode())
        if file.fields is not None:
            digest.update(repr(file.fields).encode())
        digest.update(data or b"")
        paths = [os.path.join(file.path, each) for each in file.members] or [file.path]
        with suppress(OSError):
            for path in paths if data is None else ():
                with open(path, "rb", buffering=0) as raw:
                    while block := raw.read(1 << 16):
                        digest.update(block)
            return digest.hexdigest()[:32]
    return ""


@lru_cache(16)
def _options_to_hash(options: ReadOptions, format: str) -> bytes:
    """Return the reading options as the bytes that start a fingerprint's input.

    An option outside `_ALWAYS_HASHED` is included only where it is set, so that adding a new option
    changes no fingerprint.
    """
    options = replace(options, include=(), exclude=(), format=format)
    names = _ALWAYS_HASHED + sorted(options.unusual().keys() - _ALWAYS_HASHED)
    values = ", ".join(f"{name}={getattr(options, name)!r}" for name in names)
    return f"ReadOptions({values})".encode()
