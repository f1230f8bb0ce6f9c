"""The hidden record of which files in an output folder are finished, and what they came from."""

import hashlib
import json
import os
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from ngramdb._util.outfiles import output_file
from ngramdb.batch.passes import Tally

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

    def is_at(self, path: str) -> bool:
        """Return whether the file at a path has these bytes."""
        return FileState.of(path, self).sha256 == self.sha256


UNREADABLE = FileState("", "")


def stamp_of(status: os.stat_result) -> str:
    """Return what changes whenever a file is written, even if its time is then put back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class Finished(NamedTuple):
    """An output file: its relative path, its job's hash, and its own and its input's states.

    `stage` names the kind of job, and `source` is the input's real path. Either may be unknown.
    """

    name: str
    job: str
    input: FileState
    output: FileState
    tally: Tally
    stage: str = ""
    source: str = ""

    def line(self) -> bytes:
        name, job, input, output, tally, *origin = self
        figures = tally.records, tally.kept, [*tally.values.items()]
        values = [name, job, input, output, *figures, *origin, tally.unreadable]
        return json.dumps(values).encode() + b"\n"

    @staticmethod
    def parse(line: bytes) -> "Finished":
        """Return what a `line` holds, or raise ValueError or TypeError."""
        name, job, input, output, records, kept, values, *later = json.loads(line)
        stage, source, unreadable = later or ("", "", 0)
        counts = Counter({float(value): int(times) for value, times in values})
        tally = Tally(int(records), int(kept), counts, int(unreadable))
        states = FileState(*input), FileState(*output)
        return Finished(str(name), str(job), *states, tally, str(stage), str(source))


class Manifest:
    """The finished files of a folder, as lines of JSON.

    A later line replaces an earlier one, unless a kill kept its file from replacing the earlier's.
    """

    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, MANIFEST)
        self.files: dict[str, Finished] = {}
        with suppress(FileNotFoundError), open(self.path, "rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # a kill may have cut the last line
                    finished = Finished.parse(line)
                    earlier = self.files.get(finished.name)
                    path = os.path.join(folder, finished.name)
                    if not earlier or finished.output.is_at(path) or not earlier.output.is_at(path):
                        self.files[finished.name] = finished

    def add(self, finished: Finished) -> None:
        """Record a file at once."""
        self.files[finished.name] = finished
        with open(self.path, "ab") as file:
            file.write(b"\n" + finished.line())

    def save(self) -> None:
        """Write the manifest afresh, with one line for each file that is still there."""
        self.files = {
            name: finished
            for name, finished in self.files.items()
            if os.path.exists(os.path.join(os.path.dirname(self.path), name))
        }
        with output_file(self.path) as file:
            file.writelines(each.line() for each in self.files.values())
