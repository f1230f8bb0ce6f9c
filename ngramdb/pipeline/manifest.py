"""The hidden record, in an output folder, of which files are finished and what they came from."""

import hashlib
import json
import os
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from ngramdb._util.outfiles import output_file
from ngramdb.pipeline.passes import Tally

MANIFEST = ".ngramdb-manifest"


class FileState(NamedTuple):
    """What a file held. While its `stamp` of size and times stays, its bytes needn't be hashed."""

    stamp: str
    sha256: str

    @staticmethod
    def of(path: str, known: "FileState | None" = None) -> "FileState":
        """Return a file's present state, given any earlier one, or UNREADABLE."""
        with suppress(OSError), open(path, "rb") as file:
            stamp = stamp_of(os.fstat(file.fileno()))
            if known and known.stamp == stamp:
                return known
            return FileState(stamp, hashlib.file_digest(file, "sha256").hexdigest())
        return UNREADABLE


UNREADABLE = FileState("", "")


def stamp_of(status: os.stat_result) -> str:
    """Return what changes whenever a file is written, even if its time is then put back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class Finished(NamedTuple):
    """An output file: its relative path, its job's hash, and its own and its input's states."""

    name: str
    job: str
    input: FileState
    output: FileState
    tally: Tally

    def line(self) -> bytes:
        tally = self.tally
        return (
            json.dumps([*self[:-1], tally.records, tally.kept, [*tally.values.items()]]).encode()
            + b"\n"
        )

    @staticmethod
    def parse(line: bytes) -> "Finished":
        """Return what a `line` holds, or raise ValueError or TypeError."""
        name, job, input, output, records, kept, values = json.loads(line)
        tally = Tally(int(records), int(kept), Counter({float(v): int(n) for v, n in values}))
        return Finished(str(name), str(job), FileState(*input), FileState(*output), tally)


class Manifest:
    """The finished files of a folder, as lines of JSON. A later line replaces an earlier one."""

    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, MANIFEST)
        self.files: dict[str, Finished] = {}
        with suppress(FileNotFoundError), open(self.path, "rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # a kill may have cut the last line
                    finished = Finished.parse(line)
                    self.files[finished.name] = finished

    def add(self, finished: Finished) -> None:
        """Record a file at once."""
        self.files[finished.name] = finished
        with open(self.path, "ab") as file:
            file.write(b"\n" + finished.line())

    def save(self) -> None:
        """Write the manifest afresh, with one line for each file."""
        with output_file(self.path) as file:
            file.writelines(each.line() for each in self.files.values())
