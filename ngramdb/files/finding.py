"""Finding the files under some paths, each with a name, a format, a label and a fingerprint."""

import hashlib
import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ngramdb._util.outfiles import Identity, compression_of, identities, identity, open_store_files
from ngramdb.errors import InputError, few, option, require, warn
from ngramdb.files import FORMATS, format_of
from ngramdb.files.options import ReadOptions
from ngramdb.files.records import typed_cell
from ngramdb.settings import StrPath
from ngramdb.text.normalizing import clean_label

Paths = StrPath | Iterable[StrPath]

STDIN = "-"
FINGERPRINT_CHARS = 32

# What rotating or copying a file puts after its extension, as in chat.jsonl.1 or chat.csv.bak.
_COPY_SUFFIX = re.compile(
    r"(\.[a-z]+)(?:[-._]\d[+\dT:Z]*|[-._](?:backup|bak|copy|old|orig|save|tmp)|~)+$", re.IGNORECASE
)
_MARKUP = re.compile(r"\.(ass|conllu?|x?html|htm|ipynb|sgml|srt|ssa|tex|tmx|ttml|vtt|xml)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Stores hold fingerprints that start with exactly the first twelve options, whatever their values.
_ALWAYS_HASHED = [each.name for each in fields(ReadOptions)][:12]


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file, stream or data frame to read, with the name and label that it gets in a store."""

    path: str
    name: str | None  # None for a stream that was given no name
    format: str
    size: int | None  # None for a stream, which can be read only once
    label: str | None = None
    below: str = ""  # its path below the folder in which it was found, if it was
    members: tuple[str, ...] = ()  # for a folder that is one source, the relative paths in it
    frame: Any = field(default=None, repr=False, compare=False)  # a data frame to read instead
    fields: dict[str, Any] | None = field(default=None, compare=False)  # from a side table
    may_lack_kept: bool = False  # it lies among tables, for which the kept columns are meant

    @property
    def in_folder(self) -> bool:
        """Whether the file was found in a folder, rather than named by the user."""
        return bool(self.below)

    def __str__(self) -> str:
        return "standard input" if self.path == STDIN else path_text(self.path)

    def open(self) -> io.RawIOBase:
        """Open the file to read its bytes, without a buffer."""
        if self.path != STDIN:
            return io.FileIO(self.path)
        if sys.stdin is None:
            raise InputError("cannot read standard input: it is closed")
        return io.FileIO(sys.stdin.fileno(), closefd=False)

    def member_files(self) -> list["InputFile"]:
        """Return the files in a folder that is one source."""
        paths = (os.path.join(self.path, member) for member in self.members)
        return [InputFile(path, None, self.format, 0) for path in paths]

    def partition(self) -> dict[str, Any]:
        """Return the columns that the folders above the file give it, as `lang=en` does."""
        folders = (each.partition("=") for each in path_text(self.below).split(os.sep)[:-1])
        return {
            unquote(name): None if value == _NULL_PARTITION else typed_cell(unquote(value))
            for name, sign, value in folders
            if name and sign
        }

    def error(self, line: int, cause: str) -> InputError:
        """Return an InputError that names this file and a line or row of it."""
        return InputError(f"{self}, line {line}: {cause}")


@dataclass(frozen=True, slots=True)
class Root:
    """A path that the user gave, and the name that stands for it in the store."""

    path: str
    name: str

    @property
    def is_folder(self) -> bool:
        return self.path.endswith(os.sep)

    def holds(self, name: str) -> bool:
        """Return whether a source's name is that of this file, or of one in this folder."""
        name, own = slashed(name), slashed(self.name)
        return name.startswith(own) if self.is_folder else name == own

    def path_of(self, name: str) -> str:
        """Return the path that the file of the source `name` would have under this root."""
        return self.path + name[len(self.name) :]


def as_paths(paths: Paths) -> list[StrPath]:
    """Return one path or an iterable of paths as a list."""
    refuse_table(paths)
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def refuse_table(value: object) -> None:
    """Raise InputError for a data frame, since iterating over it gives its columns."""
    if hasattr(type(value), "columns"):
        raise InputError(
            f"a {type(value).__name__} would be read as its column names; give one column, or "
            "ngramdb.read(frame), after collect() or compute() if the frame is lazy"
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


class Listing:
    """The files to read under some paths, in a fixed order.

    Attributes:
        roots: The files and folders that were given.
        files: The files to read.
        loose: The files left out because labels come from folders, and they are in none.
        broken_links: The links that were skipped because they lead nowhere.
        leftovers: The files and folders that were skipped as a Parquet job's own.
    """

    def __init__(
        self,
        paths: Paths,
        options: ReadOptions,
        name: str | None = None,
        ignore: Iterable[str] = (),
        options_for: Callable[[Root], ReadOptions] | None = None,
    ) -> None:
        """List the files. `options_for` may give other options for each file or folder given."""
        given = as_paths(paths)
        require(given and all(given), "give at least one path, and no empty one")
        require(
            name is None or len(given) == 1, f"{option('name')} stands for one path; give only one"
        )
        require(name is None or name.strip(), f"{option('name')} must not be empty")
        self.roots: list[Root] = []
        self.files: list[InputFile] = []
        self.loose: list[str] = []
        self._options, self._options_for = options, options_for or (lambda _: options)
        self.broken_links: set[Path] = set()
        self.leftovers: set[Path] = set()
        self._ignored = identities(ignore)
        self._stores = open_store_files()
        own_names = paths if isinstance(paths, Mapping) else {}
        names = {os.path.abspath(path): own for path, own in own_names.items()}
        try:
            for path in dict.fromkeys(p if p == STDIN else os.path.abspath(p) for p in given):
                self._options = options
                self._add_path(path, names.get(path, name))
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
        # Paths may overlap, as a folder and a file in it do.
        self.files = list({(file.path, file.label): file for file in self.files}.values())
        if self.loose:
            warn(f"left out {len(self.loose)} file(s) in no label's folder: {few(self.loose)}")

    @property
    def streams(self) -> list[InputFile]:
        """Return the files that can be read only once."""
        return [file for file in self.files if file.size is None]

    def _add_path(self, path: str, name: str | None) -> None:
        """List what one given path holds, whether it is a folder, a file or a stream."""
        status = None if path == STDIN else os.stat(path)
        if status and identity(path, status) in self._stores:
            raise InputError(f"{path} is a store, not text; to take in its sources, use merge")
        stored_name, root = path_text(name or path), None
        # Names below a given one are the same on every system, so that a store can move.
        separator = "/" if name else os.sep
        if status and stat.S_ISDIR(status.st_mode):
            folder = stored_name.removesuffix(os.sep).removesuffix(separator) + separator
            root = Root(os.path.join(path, ""), folder)
        elif status and stat.S_ISREG(status.st_mode) and not path.startswith("/dev/std"):
            root = Root(path, stored_name)
        self._options = self._options_for(root) if root else self._options
        format = self._options.format
        if format and FORMATS[format].is_folder:
            require(root and root.is_folder, f"{option('format', format)} takes a folder")
            found = dict(self._walk(path, "", set()))
            size = sum(found.values())
            self.roots.append(Root(path, stored_name))
            self.files.append(InputFile(path, stored_name, format, size, members=tuple(found)))
        elif status and root and root.is_folder:
            self.roots.append(root)
            for member, size in self._walk(path, "", {identity(path, status)}):
                below = path_text(member).replace(os.sep, separator)
                self._add_file(root.path + member, root.name + below, size, member)
        elif status and root:
            self.roots.append(root)
            self._add_file(path, stored_name, status.st_size)
        else:
            require(not self._options.label_from, "a stream has no file or folder to label it by")
            self._add_file(path, name and path_text(name), None)

    def _add_file(self, path: str, name: str | None, size: int | None, relative: str = "") -> None:
        """List one file with its format and label. `relative` is its path in a given folder."""
        stem, extension = split_extension(path)
        label = stem if self._options.label_from == "file" else None
        if self._options.label_from == "folder":
            label, separator, _ = relative.partition(os.sep)
            if not separator:
                self.loose.append(path)
                return
        if _MARKUP.fullmatch(extension) and not self._options.format:
            raise InputError(
                f"{path_text(path)} is markup, whose tags would count as words; extract its text, "
                f"leave it out with {option('exclude')}, or pass {option('format', 'text')} if "
                "that is meant"
            )
        format = self._options.format or format_of(extension)
        label = label and clean_label(path_text(label))
        self.files.append(InputFile(path, name, format, size, label, relative))

    def _walk(self, folder: str, prefix: str, visited: set[Identity]) -> Iterator[tuple[str, int]]:
        """Yield the relative path and size of each included file under a folder, in order of name.

        Hidden and excluded names are skipped. Links are followed, but each folder is entered once.
        """
        names, options = sorted(os.listdir(folder)), self._options
        is_job = any(map(_is_private, names)) and (
            options.format == "parquet" or _holds_parquet(folder)
        )
        start = os.path.join(folder, "")
        for name in names:
            relative, path = prefix + name, start + name
            if name.startswith(".") or (options.exclude and _matches(relative, options.exclude)):
                continue
            if is_job and _is_private(name):
                self.leftovers.add(Path(path))
                continue
            try:
                status = os.stat(path)
            except OSError:
                if not os.path.islink(path):
                    raise
                warn(f"skipped {path}: the link leads nowhere")
                self.broken_links.add(Path(path))
                continue
            found = identity(path, status)
            if found in visited or found in self._ignored:
                continue
            if found in self._stores:
                warn(f"skipped {path}: it belongs to an open store")
            elif stat.S_ISDIR(status.st_mode):
                visited.add(found)
                yield from self._walk(path, relative + os.sep, visited)
            elif stat.S_ISREG(status.st_mode):
                if not options.include or _matches(relative, options.include):
                    yield relative, status.st_size
            else:
                warn(f"skipped {path}: not an ordinary file")


def _is_private(name: str) -> bool:
    """Return whether Spark skips a name, as it does `_SUCCESS` but not the partition `_id=1`."""
    return name.startswith("_") and "=" not in name


def _holds_parquet(folder: str) -> bool:
    """Return whether a folder has Parquet files, itself or in partitions such as `lang=en`."""
    for _, folders, files in os.walk(folder):
        if any(name[0] not in "._" and split_extension(name)[1] == ".parquet" for name in files):
            return True
        folders[:] = [name for name in folders if "=" in name]
    return False


def _matches(relative: str, patterns: tuple[str, ...]) -> bool:
    """Return whether a relative path, or its last part, matches any of the glob patterns."""
    return any(
        fnmatch(relative, pattern) or fnmatch(os.path.basename(relative), pattern)
        for pattern in patterns
    )


def fingerprint(file: InputFile, options: ReadOptions) -> str:
    """Return a hash of a file's bytes, of any fields given to it, and of its reading options.

    Return "" for a stream, or for a file that can't be read, since reading it will name the error.
    """
    if file.size is None:
        return ""
    digest = started_fingerprint(file, options)
    with suppress(OSError):
        for each in file.member_files() or [file]:
            with each.open() as raw:
                while block := raw.read(1 << 16):
                    digest.update(block)
        return str(digest.hexdigest()[:FINGERPRINT_CHARS])
    return ""


def started_fingerprint(file: InputFile, options: ReadOptions) -> Any:
    """Return the hash of all that comes before a file's bytes in its fingerprint."""
    given = "".join(map(repr, file.members)) + ("" if file.fields is None else repr(file.fields))
    return hashlib.sha256(_options_to_hash(options, file.format) + given.encode())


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
