"""Finding the files under some paths, each with a name, a format and a label."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ngramdb._util.outfiles import Identity, identities, identity, open_store_files
from ngramdb.errors import InputError, few, option, require, warn
from ngramdb.files import ARCHIVES, FORMATS
from ngramdb.files.input_file import (
    STDIN,
    InputFile,
    Member,
    archive_kind,
    path_text,
    split_extension,
)
from ngramdb.files.options import ReadOptions
from ngramdb.settings import Paths, StrPath
from ngramdb.text.normalizing import clean_label

_Found = tuple[str, int, "Member | None"]  # a file's path below a root, its size, and its place


_HIDDEN = ".", "~$"  # Office locks an open file with the second
# What a Hugging Face data set has beside its rows. The first three are found nowhere else.
_DATASET_FILES = "dataset_info.json", "dataset_infos.json", "dataset_dict.json"
_DATASET_METADATA = re.compile(
    r"dataset_(?:infos?|dict)\.json|state\.json|README\.md|LICEN[CS]E(?:\.\w+)?|.*\.py"
    r"|cache-\w+\.arrow"
)


@dataclass(frozen=True, slots=True)
class Root:
    """A path that the user gave, and the name that stands for it in the store."""

    path: str
    name: str

    @property
    def is_folder(self) -> bool:
        return self.path.endswith(os.sep)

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


class Listing:
    """The files to read under some paths, in a fixed order. An archive counts as a folder.

    Attributes:
        roots: The files and folders that were given.
        files: The files to read.
        loose: The files left out because labels come from folders, and they are in none.
        broken_links: The links that were skipped because they lead nowhere.
        aliases: The folders that were skipped because they are read under another path.
        metadata: The cards and metadata of data sets, which are also among the `leftovers`.
        leftovers: The files and folders that were skipped as a Parquet job's or a data set's own.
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
        self.aliases: set[Path] = set()
        self.metadata: set[Path] = set()
        self.leftovers: set[Path] = set()
        self._opened: set[str] = set()  # the archives that were listed
        self._members: set[str] = set()  # all their files, even excluded ones
        self._ignored = identities(ignore)
        self._stores = open_store_files()
        own_names = paths if isinstance(paths, Mapping) else {}
        self._has_own_names = bool(own_names)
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

    def still_has(self, path: str) -> bool:
        """Return whether there is a file at a path, or may be in an archive that was left out."""
        if os.path.isfile(path) or path in self._members:
            return True
        archives = (each for each in map(str, Path(path).parents) if archive_kind(each))
        return any(each not in self._opened and self.still_has(each) for each in archives)

    def _add_path(self, path: str, name: str | None) -> None:
        """List what one given path holds, whether it is a folder, a file or a stream."""
        status = None if path == STDIN else os.stat(path)
        if status and identity(path, status) in self._stores:
            raise InputError(f"{path} is a store, not text; to take in its sources, use merge")
        stored_name, root = path_text(name or path), None
        # Names below a given one are the same on every system, so that a store can move.
        separator = "/" if name else os.sep
        is_archive = status and stat.S_ISREG(status.st_mode) and archive_kind(path)
        if is_archive or (status and stat.S_ISDIR(status.st_mode)):
            folder = stored_name.removesuffix(os.sep).removesuffix(separator) + separator
            root = Root(os.path.join(path, ""), folder)
        elif status and stat.S_ISREG(status.st_mode) and not path.startswith("/dev/std"):
            root = Root(path, stored_name)
        self._options = self._options_for(root) if root else self._options
        format = self._options.format
        if format and FORMATS[format].is_folder:
            require(root and os.path.isdir(path), f"{option('format', format)} takes a folder")
            found = dict(self._walk(path, "", set()))
            size = sum(found.values())
            self.roots.append(Root(path, stored_name))
            self.files.append(InputFile(path, stored_name, format, size, parts=tuple(found)))
        elif status and root and root.is_folder:
            self.roots.append(root)
            if is_archive:
                found_files = self._unpack(InputFile(path, None, "", status.st_size), False)
            else:
                found_files = self._files_in(root.path, identity(path, status))
            listed = list(found_files)
            metadata = _dataset_metadata(listed, self._options)
            self.metadata.update(Path(root.path + below) for below in metadata)
            self.leftovers |= self.metadata
            for below, size, member in listed:
                if below not in metadata:
                    name = root.name + path_text(below).replace(os.sep, separator)
                    self._add_file(root.path + below, name, size, below, member)
        elif status and root:
            self.roots.append(root)
            self._add_file(path, stored_name, status.st_size)
        else:
            require(not self._options.label_from, "a stream has no file or folder to label it by")
            self._add_file(path, name and path_text(name), None)

    def _files_in(self, folder: str, own: Identity) -> Iterator[_Found]:
        """Yield the files under a folder, and those in its archives."""
        for below, size in self._walk(folder, "", {own}):
            if archive_kind(below):
                archive = InputFile(folder + below, None, "", size, below=below)
                yield from self._unpack(archive, _matches(below, self._options.include))
            else:
                yield below, size, None

    def _unpack(self, archive: InputFile, is_included: bool) -> Iterator[_Found]:
        """Yield an archive's files, as `_walk` does a folder's. If it `is_included`, all are."""
        files, options = self._archives.members(archive), self._options
        self._opened.add(archive.path)
        self._members.update(file.path for file in files)
        own = _hidden_or_leftover([file.below for file in files], os.sep, options)
        for file in files:
            below = os.path.join(archive.below, file.below)
            above = [Path(below), *Path(below).parents[:-1]] if options.exclude else []
            if file.below in own or any(_matches(str(each), options.exclude) for each in above):
                continue
            is_wanted = is_included or not options.include or _matches(below, options.include)
            if archive_kind(below):
                yield from self._unpack(replace(file, below=below), is_wanted)
            elif is_wanted:
                yield below, file.size or 0, file.member

    @cached_property
    def _archives(self) -> Any:
        return resolve_name(ARCHIVES)()

    def _add_file(
        self,
        path: str,
        name: str | None,
        size: int | None,
        relative: str = "",
        member: Member | None = None,
    ) -> None:
        """List one file with its format and label. `relative` is its path in a given folder."""
        stem, extension = split_extension(path)
        label = stem if self._options.label_from == "file" else None
        if self._options.label_from == "folder":
            label, separator, _ = relative.partition(os.sep)
            if not separator:
                self.loose.append(path)
                return
        format = self._options.format_for(extension)
        label = label and clean_label(path_text(label))
        self.files.append(
            InputFile(path, name, format, size, label, relative, member, self._has_own_names)
        )

    def _walk(self, folder: str, prefix: str, visited: set[Identity]) -> Iterator[tuple[str, int]]:
        """Yield the relative path and size of each included file under a folder, in order of name.

        Hidden and excluded names are skipped. Links are followed, but each folder is entered once,
        under its own path if that is listed.
        """
        names, options = sorted(os.listdir(folder)), self._options
        is_job = any(map(_is_private, names)) and (
            options.format == "parquet" or _holds_parquet(folder)
        )
        start = os.path.join(folder, "")
        for name in names:
            relative, path = prefix + name, start + name
            if name.startswith(_HIDDEN) or (
                options.exclude and _matches(relative, options.exclude)
            ):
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
            if found in self._ignored:
                continue
            if found in visited or (
                stat.S_ISDIR(status.st_mode) and self._is_alias(path, relative)
            ):
                self.aliases.add(Path(path))
            elif found in self._stores:
                warn(f"skipped {path}: it belongs to an open store")
            elif stat.S_ISDIR(status.st_mode):
                visited.add(found)
                yield from self._walk(path, relative + os.sep, visited)
            elif stat.S_ISREG(status.st_mode):
                if not options.include or _matches(relative, options.include) or archive_kind(name):
                    yield relative, status.st_size
            else:
                warn(f"skipped {path}: not an ordinary file")

    def _is_alias(self, folder: str, relative: str) -> bool:
        """Return whether a folder is a link to one that the same walk reaches without a link."""
        if not os.path.islink(folder):
            return False
        top, target = Path(folder.removesuffix(relative)).resolve(), Path(folder).resolve()
        if not target.is_relative_to(top):
            return False
        own = target.relative_to(top)
        return not any(
            each.name.startswith((*_HIDDEN, "_")) or _matches(str(each), self._options.exclude)
            for each in [own, *own.parents[:-1]]
        ) and not any("/" in pattern for pattern in self._options.include)


def passed_over(names: Iterable[str], options: ReadOptions) -> set[str]:
    """Return the names, such as `folder/.git/HEAD`, that listing their top folders would skip."""
    nested = [name for name in names if "/" in name]
    skipped = _hidden_or_leftover(nested, "/", options, given=1)
    others: list[_Found] = [(name, 0, None) for name in nested if name not in skipped]
    return skipped | _dataset_metadata(others, options)


def _hidden_or_leftover(
    paths: list[str], separator: str, options: ReadOptions, given: int = 0
) -> set[str]:
    """Return the relative paths that a walk would skip, below their first `given` folders."""
    steps = {path: tuple(path.split(separator)) for path in paths}
    jobs = set[tuple[str, ...]]()
    for *folders, name in steps.values():
        if _is_job_output(name):
            jobs.add(tuple(folders))
            while folders and "=" in folders.pop():
                jobs.add(tuple(folders))
    return {
        path
        for path, own in steps.items()
        for depth, name in enumerate(own[given:], given)
        if name.startswith(_HIDDEN)
        or (_is_private(name) and (options.format == "parquet" or own[:depth] in jobs))
    }


def _dataset_metadata(files: list[_Found], options: ReadOptions) -> set[str]:
    """Return the paths of the cards and metadata of the Hugging Face data sets among some files.

    A data set's folder has its metadata, or a card with only tables beside and below it.
    """
    marks = [each for each in files if each[0].endswith((*_DATASET_FILES, "README.md"))]
    if not marks:
        return set()
    named = {path for path, *_ in files if _DATASET_METADATA.fullmatch(os.path.basename(path))}
    tables, others = set[Path](), set[Path]()  # the folders that have some, at any depth
    for path in {path for path, *_ in files} - named:
        format = options.format_for(split_extension(path)[1])
        is_table = FORMATS[format].writers or format == "arrow"
        (tables if is_table else others).update(Path(path).parents)
    folders = {
        folder
        for path in (Path(mark[0]) for mark in marks)
        if (folder := path.parent) in tables and (path.name != "README.md" or folder not in others)
    }
    return {path for path in named if not folders.isdisjoint(Path(path).parents)}


def _is_private(name: str) -> bool:
    """Return whether Spark skips a name, as it does `_SUCCESS` but not the partition `_id=1`."""
    return name.startswith("_") and "=" not in name


def _is_job_output(name: str) -> bool:
    """Return whether a file's name shows that its folder is a Parquet job's."""
    return name[:1] not in "._" and split_extension(name)[1] == ".parquet"


def _holds_parquet(folder: str) -> bool:
    """Return whether a folder has Parquet files, itself or in partitions such as `lang=en`."""
    for _, folders, files in os.walk(folder):
        if any(map(_is_job_output, files)):
            return True
        folders[:] = [name for name in folders if "=" in name]
    return False


def _matches(relative: str, patterns: tuple[str, ...]) -> bool:
    """Return whether a relative path, or its last part, matches any of the glob patterns."""
    return any(
        fnmatch(relative, pattern) or fnmatch(os.path.basename(relative), pattern)
        for pattern in patterns
    )
