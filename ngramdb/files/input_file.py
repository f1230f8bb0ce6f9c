"""One file, stream or data frame to read, and what its path says of it."""

import io
import os
import re
import sys
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import unquote

from ngramdb import limits
from ngramdb._util.outfiles import compression_of
from ngramdb.errors import InputError, option
from ngramdb.files import format_of
from ngramdb.files.records import typed_cell

STDIN = "-"
# What rotating or copying a file puts after its extension, as in chat.jsonl.1 or chat.csv.bak.
_COPY_SUFFIX = re.compile(
    r"(\.[a-z]+)(?:[-._]\d[+\dT:Z]*|[-._](?:backup|bak|copy|old|orig|save|tmp)|~)+$", re.IGNORECASE
)
_ARCHIVE = re.compile(r"\.(?:(zip)|tar(?:\.(?:gz|bz2|xz|zst))?|tgz|tbz2?|txz)\Z", re.IGNORECASE)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Member(Protocol):
    """A file's place in an archive."""

    @property
    def archive(self) -> "InputFile": ...

    @property
    def mark(self) -> str:
        """Return what stands for its bytes, and is known without opening it."""

    @property
    def most_bytes(self) -> int:
        """Return its share of what the archive may unpack to."""

    def open(self) -> io.RawIOBase: ...


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file, stream or data frame to read, with the name and label that it gets in a store."""

    path: str
    name: str | None  # None for a stream that was given no name
    format: str
    size: int | None  # None for a stream, which can be read only once
    label: str | None = None
    below: str = ""  # its path below the folder in which it was found, if it was
    member: Member | None = field(default=None, repr=False, compare=False)
    is_placed_by_name: bool = False  # its name says in which folders it lay, as an upload's does
    parts: tuple[str, ...] = ()  # for a folder that is one source, the relative paths in it
    frame: Any = field(default=None, repr=False, compare=False)  # a data frame to read instead
    fields: dict[str, Any] | None = field(default=None, compare=False)  # from a side table
    may_lack_kept: bool = False  # the kept columns are meant for other files of its folder
    is_held_as_text: bool = False  # a store has it so, even if it is markup

    @property
    def in_folder(self) -> bool:
        """Whether the file was found in a folder, rather than named by the user."""
        return bool(self.below)

    @property
    def disk_path(self) -> str:
        """Its own path, or that of the outermost archive that holds it."""
        return self.member.archive.disk_path if self.member else self.path

    @property
    def is_on_disk(self) -> bool:
        """Whether a library can read it from its path."""
        return not (self.size is None or self.member or compression_of(self.path))

    def most_bytes(self, size: int) -> int:
        """Return the most that `size` of its bytes may unpack to."""
        if self.member:
            return self.member.most_bytes
        return max(size * limits.MAX_EXPANSION_RATIO, limits.FREE_EXPANSION_BYTES)

    def __str__(self) -> str:
        return "standard input" if self.path == STDIN else path_text(self.path)

    def open(self) -> io.RawIOBase:
        """Open the file to read its bytes, without a buffer."""
        if self.member:
            return self.member.open()
        if self.path != STDIN:
            return io.FileIO(self.path)
        if sys.stdin is None:
            raise InputError("cannot read standard input: it is closed")
        return io.FileIO(sys.stdin.fileno(), closefd=False)

    def part_files(self) -> list["InputFile"]:
        """Return the files in a folder that is one source."""
        paths = (os.path.join(self.path, part) for part in self.parts)
        return [InputFile(path, None, self.format, 0) for path in paths]

    def partition(self) -> dict[str, Any]:
        """Return the columns that the folders above the file give it, as `lang=en` does."""
        if self.name and self.is_placed_by_name:
            steps = self.name.split("/")[1:-1]
        else:
            steps = path_text(self.below).split(os.sep)[:-1]
        folders = (each.partition("=") for each in steps)
        return {
            unquote(name): None if value == _NULL_PARTITION else typed_cell(unquote(value))
            for name, sign, value in folders
            if name and sign
        }

    def error(self, line: int, cause: str) -> InputError:
        """Return an InputError that names this file and a line or row of it."""
        return InputError(f"{self}, line {line}: {cause}")

    def check_record(self, length: int, line: int) -> None:
        """Raise InputError, naming `line`, if a record of this length is past the limit."""
        if length > limits.MAX_RECORD_CHARS:
            raise self.error(
                line,
                f"the record is longer than the limit of {limits.MAX_RECORD_CHARS:,} characters; "
                "split it, or look for a quote that is never closed",
            )

    def require_bytes(self) -> None:
        """Raise InputError if the file is empty, which no whole file of its format is."""
        if self.size == 0:
            raise InputError(
                f"cannot read {self}: it is empty; leave it out with {option('exclude')}"
            )


def path_text(path: str) -> str:
    """Return a path as valid Unicode in any locale, escaping the bytes that are not UTF-8."""
    if path.isascii():
        return path
    try:
        return os.fsencode(path).decode("utf-8", "backslashreplace")
    except UnicodeEncodeError:  # a name, which no file could have
        return path.encode("utf-8", "backslashreplace").decode()


def slashed(name: str) -> str:
    """Return a source's name with a slash in place of each backslash."""
    return name.replace("\\", "/")


def split_extension(path: str) -> tuple[str, str]:
    """Return a file's stem and lower-cased extension, ignoring a final one such as ".gz".

    A rotation's suffix is ignored too, if the extension before it is that of a format.
    """
    name = os.path.basename(path)
    if extension := compression_of(name):
        name = name[: -len(extension)]
    if (copy := _COPY_SUFFIX.search(name)) and format_of(copy[1].lower()) != "text":
        return name[: copy.start()], copy[1].lower()
    stem, extension = os.path.splitext(name)
    return stem, extension.lower()


def archive_kind(path: str) -> str | None:
    """Return "zip" or "tar" if a path's extension is that of an archive."""
    found = _ARCHIVE.search(path[-9:])
    return ("zip" if found[1] else "tar") if found else None
