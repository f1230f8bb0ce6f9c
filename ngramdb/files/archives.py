"""Listing and opening the members of zip and tar archives, without unpacking any to disk."""

import hashlib
import io
import os
import posixpath
import re
import stat
import tarfile
import threading
import zipfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, BinaryIO, NamedTuple, Self, cast

from cachetools import LRUCache

from ngramdb import limits
from ngramdb.errors import InputError, option, warn
from ngramdb.files.input_file import InputFile, archive_kind, path_text, slashed
from ngramdb.files.streams import BlockFile, ByteStream, read_errors, too_expanded, whole_file

_BLOCK_BYTES = 1 << 16
_OPEN_ARCHIVES = 4
_OPEN_PASSES = 64  # through one tar archive; each thread needs one or two
_ENCRYPTED = 1  # a flag of a zip's member
_DRIVE = re.compile(r"\A[A-Za-z]:/")
_MOST_LINKS, _LONGEST_PATH = 40, 4096  # as on Linux


class _Entry(NamedTuple):
    """A file in an archive, or a symbolic link to the path `target`.

    Attributes:
        place: Its place in a zip's index, or its offset in a tar.
        checksum, time: What make up its `mark`. A tar's strong checksum needs no time beside it.
        has_rival: Whether another file has its name and other bytes, so that neither can be read.
    """

    name: str
    size: int
    place: int
    checksum: str
    time: str = ""
    target: str | None = None
    has_rival: bool = False


class Archives:
    """The archives of one listing, of which the last few that were used stay open."""

    def __init__(self) -> None:
        self._lock, self._id = threading.RLock(), os.urandom(16)
        self._open = LRUCache[str, Any](_OPEN_ARCHIVES)

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self._id,)

    def members(self, archive: InputFile) -> list[InputFile]:
        """Return an archive's files, each with its path in it as `below`.

        A zip's are in order of name. A tar's are in its own order, as it can only be read forward.
        """
        archive.require_bytes()
        outer = cast(_Member | None, archive.member)
        depth, most = outer.depth + 1 if outer else 1, archive.most_bytes(archive.size or 0)
        most_files = outer.most_files if outer else limits.MAX_MEMBERS
        if depth > limits.MAX_ARCHIVE_DEPTH:
            raise InputError(
                f"{archive} lies deeper than the limit of {limits.MAX_ARCHIVE_DEPTH} archives "
                "within each other; unpack it first"
            )
        entries, total = dict[str, _Entry](), 0
        with read_errors(archive):
            stamp, is_zip = _stamp(archive), archive_kind(archive.path) == "zip"
            listed = self._in_zip(archive) if is_zip else _in_tar(archive)
            for count, entry in enumerate(listed, 1):
                if (total := total + entry.size) > most:
                    raise too_expanded(archive)
                if count > most_files:
                    raise InputError(
                        f"{archive.disk_path} has more files than the limit of "
                        f"{limits.MAX_MEMBERS:,}; unpack it first"
                    )
                name = _relative(entry.name)
                entries[name] = _merged(entries[name], entry, is_zip) if name in entries else entry
        for name in [name for name, entry in entries.items() if entry.target is not None]:
            if file := _followed(name, entries):
                entries[name], total = file, total + file.size
            else:
                warn(f"skipped {path_text(name)} in {archive}: a link to a folder, or out of it")
                del entries[name]
        if total > most:
            raise too_expanded(archive)
        # Its files share what is left of the limits, so that no nesting multiplies them.
        files_each = most_files // max(sum(map(bool, map(archive_kind, entries))), 1)
        files = []
        for name in sorted(entries, key=lambda n: n.split(os.sep) if is_zip else entries[n].place):
            share = most * (entry := entries[name]).size // max(total, 1)
            member = _Member(self, archive, stamp, entry, share, files_each, depth)
            path = archive.path + os.sep + name
            files.append(InputFile(path, None, "", entry.size, below=name, member=member))
        return files

    def blocks(self, member: "_Member") -> Generator[bytes, None, None]:
        """Yield the bytes of a member."""
        archive, entry = member.archive, member.entry
        if entry.has_rival:
            raise OSError(
                0,
                "its archive has different files of that name; rename one, or leave them out with "
                f"{option('exclude')}",
            )
        if _stamp(archive) != member.stamp:
            raise InputError(f"{archive} has changed since it was listed; try again")
        if archive_kind(archive.path) == "zip":
            opened = self._zip(archive)
            yield from _unzipped(opened, opened.infolist()[entry.place])
            return
        # Threads read at different places, so each goes on with the pass that is nearest.
        with self._lock:
            passes = self._open.setdefault(archive.path, [])
            behind = (each for each in passes if each.offset <= entry.place)
            if tar := max(behind, key=lambda each: each.offset, default=None):
                passes.remove(tar)
        tar = tar or _Pass(archive)
        try:
            yield from tar.read(entry.place, entry.size)
        finally:
            with self._lock:
                passes[:] = [*passes[1 - _OPEN_PASSES :], tar]

    def _zip(self, archive: InputFile) -> zipfile.ZipFile:
        with self._lock:
            if archive.path not in self._open:
                file = whole_file(archive) if archive.member else archive.path
                self._open[archive.path] = zipfile.ZipFile(file)
            return cast(zipfile.ZipFile, self._open[archive.path])

    def _in_zip(self, archive: InputFile) -> Iterator[_Entry]:
        opened = self._zip(archive)
        for place, info in enumerate(opened.infolist()):
            if not slashed(info.filename).endswith("/"):
                target, checksum = None, f"{info.CRC} {info.file_size}"
                if stat.S_ISLNK(info.external_attr >> 16):
                    target = os.fsdecode(next(_unzipped(opened, info), b"")[:_LONGEST_PATH])
                time = f" {info.date_time}"
                yield _Entry(info.filename, info.file_size, place, checksum, time, target)


def _merged(earlier: _Entry, later: _Entry, is_zip: bool) -> _Entry:
    """Return what stands for two files that would be unpacked to one path.

    A file that was appended to a tar replaces that of the same name. A zip has no such rule.
    """
    paths = {posixpath.normpath(each.name.lstrip("/")) for each in (earlier, later)}
    is_settled = earlier.checksum == later.checksum or (len(paths) == 1 and not is_zip)
    if is_settled and not earlier.has_rival:
        return later
    return later._replace(checksum="", target=None, has_rival=True)


def _followed(name: str, entries: dict[str, _Entry]) -> _Entry | None:
    """Return the file to which a link leads, or None if that is not in the archive."""
    for _ in range(_MOST_LINKS):
        if not (entry := entries.get(name)) or entry.target is None:
            return entry
        name = os.path.normpath(os.path.join(os.path.dirname(name), entry.target))
    return None


@lru_cache(1)
def _on_worker(_id: bytes) -> Archives:
    """Return a listing's archives in another process, where they stay open between its tasks."""
    return Archives()


@dataclass(frozen=True, slots=True)
class _Member:
    """A `Member`, with the `stamp` that the outermost archive had when it was listed."""

    archives: Archives
    archive: InputFile
    stamp: tuple[int, int]
    entry: _Entry
    most_bytes: int
    most_files: int
    depth: int

    @property
    def mark(self) -> str:
        return self.entry.checksum + self.entry.time

    def open(self) -> io.RawIOBase:
        return BlockFile(self.archives.blocks(self))


class _Pass:
    """One pass through a tar archive, which has got to `offset`."""

    def __init__(self, archive: InputFile) -> None:
        self._file, self.offset = ByteStream(archive).as_file(), 0

    def read(self, start: int, size: int) -> Iterator[bytes]:
        for stop in start, start + size:
            while self.offset < stop:
                if not (block := self._file.read(min(stop - self.offset, _BLOCK_BYTES))):
                    raise EOFError("it ends within a file")
                self.offset += len(block)
                if self.offset > start:
                    yield block


class _WholeHeader(tarfile.TarInfo):
    """A tar's header that raises if it is damaged, where `tarfile` would stop in silence."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if type(error).__name__ in ("EOFHeaderError", "EmptyHeaderError"):
                raise
            raise EOFError(error) from None


def _in_tar(archive: InputFile) -> Iterator[_Entry]:
    """Yield a tar's files. It has neither an index nor checksums, so this hashes them."""
    with (
        ByteStream(archive) as stream,
        tarfile.open(None, "r|", stream.as_file(), tarinfo=_WholeHeader, ignore_zeros=True) as tar,
    ):
        end, files = 0, dict[str, _Entry]()
        for info in tar:
            end = tar.offset
            if info.isreg() and not info.issparse():
                digest, content = hashlib.sha256(), cast(BinaryIO, tar.extractfile(info))
                while block := content.read(_BLOCK_BYTES):
                    digest.update(block)
                checksum = digest.hexdigest()[:32]
                files[info.name] = _Entry(info.name, info.size, info.offset_data, checksum)
                yield files[info.name]
            elif info.islnk() and info.linkname in files:
                yield files[info.linkname]._replace(name=info.name)
            elif info.issym():
                yield _Entry(info.name, 0, 0, info.linkname, target=info.linkname)
            elif not info.isdir():
                warn(f"skipped {path_text(info.name)} in {archive}: not an ordinary file")
        if tar.offset == end:
            raise EOFError("it has no end marker")


def _unzipped(opened: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    if info.flag_bits & _ENCRYPTED:
        raise OSError(0, "it is encrypted")
    with opened.open(info) as file:
        size = _BLOCK_BYTES
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile unpacks all that it has read of these, whatever size the index states.
            size = cast(Any, file).MIN_READ_SIZE = 64
            while block := b"".join(cast(Any, file).read1(size) for _ in range(1024)):
                yield block
        yield from iter(partial(file.read, size), b"")


def office_parts(document: InputFile, file: BinaryIO) -> zipfile.ZipFile:
    """Open a document that is a zip of parts, or raise InputError if they are past the limit."""
    size = file.seek(0, os.SEEK_END)
    if not zipfile.is_zipfile(file):
        raise InputError(f"cannot read {document}: it is truncated, encrypted or in an old format")
    parts = zipfile.ZipFile(file)
    if sum(info.file_size for info in parts.infolist()) > document.most_bytes(size):
        raise too_expanded(document)
    if any(info.compress_type > zipfile.ZIP_DEFLATED for info in parts.infolist()):
        raise zipfile.BadZipFile("its compression is unusual")
    return parts


def _relative(name: str) -> str:
    """Return a member's name as a path that can only lead down."""
    name = _DRIVE.sub("", slashed(name).replace("\0", ""))
    steps = (name.replace(":", "%3A") if os.name == "nt" else name).split("/")  # or it is a drive
    return os.sep.join(step for step in steps if step not in ("", ".", "..")) or "_"


def _stamp(archive: InputFile) -> tuple[int, int]:
    status = os.stat(archive.disk_path)
    return status.st_size, status.st_mtime_ns
