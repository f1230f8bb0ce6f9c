"""The work on one file of a folder, and the hidden record of which files are finished."""

import hashlib
import json
import os
import pickle
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from ngramdb._util.arrays import Array
from ngramdb._util.outfiles import output_file
from ngramdb.batch.jobs import Job
from ngramdb.batch.passes import Ranking, Tally, ranked, results_of, whole_rows, write_rows
from ngramdb.batch.running import Task
from ngramdb.errors import InputError, ModelError, holding_warnings, warn
from ngramdb.files.corpus import Corpus
from ngramdb.files.finding import InputFile
from ngramdb.files.outputs import writer_like
from ngramdb.files.reader import reader_for
from ngramdb.files.streams import NotTextError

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
        return (
            json.dumps([name, job, input, output, *figures, *origin, tally.unreadable]).encode()
            + b"\n"
        )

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
        """Write the manifest afresh, with one line for each file."""
        with output_file(self.path) as file:
            file.writelines(each.line() for each in self.files.values())


_unpickling = threading.Lock()


@dataclass(frozen=True)
class Shard:
    """One input file, as a corpus of its own, and the relative path of its output.

    Attributes:
        draft: Where to write the output, or None to rank the rows instead.
        chosen: A mask of the rows to write, if they have been ranked.
    """

    corpus: Corpus
    name: str
    draft: str | None = None
    chosen: Array | None = None


@dataclass
class Outcome:
    """What came of a shard. Without a `tally`, it was no text or had an `error`."""

    name: str
    tally: Tally | None = None
    ranking: Ranking | None = None
    input: FileState = UNREADABLE
    output: FileState = UNREADABLE
    error: str | None = None
    warnings: list[str] = field(default_factory=list)


def run_shard(
    job: Job, task: Task[Any], shard: Shard, on_position: Callable[[int], None] | None = None
) -> Outcome:
    """Rank or write a shard's rows. A file that can't be read gives an outcome with its error."""
    (file,) = shard.corpus.files
    outcome = Outcome(shard.name, input=FileState.of(file.path))
    rows = whole_rows(shard.corpus, job.as_documents, on_position)
    try:
        with reader_for(file, shard.corpus.options) as reader:
            new_writer = writer_like(reader)
        if shard.draft is None:
            outcome.ranking, outcome.tally = ranked(job, task, rows, _ignore)
            return outcome
        with output_file(shard.draft, named=shard.name) as out:
            done = results_of(job, task, rows, shard.chosen, _ignore)
            tally = write_rows(done, job.added, job.ranked_by, shard.corpus, new_writer, out)
        return replace(outcome, tally=tally, output=FileState.of(shard.draft))
    except InputError as error:
        if isinstance(error, NotTextError) and _may_be_stray(file):
            warn(f"skipped: {error.template}")
            return outcome
        named = error.template if str(file) in error.template else f"{file}: {error.template}"
        return replace(outcome, error=named)


def _may_be_stray(file: InputFile) -> bool:
    """Return whether a binary file is one that just lies in a folder, and not a damaged table."""
    return file.in_folder and file.format == "text"


def _ignore(_rows: int) -> None:
    """Take a report of progress that nobody wants."""


def run_remotely(pickled_job: bytes, version: str, shard: Shard) -> Outcome:
    """Run a shard on a worker, or raise ModelError if its model isn't the one that the run has."""
    with _unpickling:
        job = _unpickled(pickled_job, version)
    with holding_warnings() as warnings, job.start(1) as started:
        if started.version() != version:
            raise ModelError(
                "the model changed during the run, or a worker has another under its path, so the "
                "run was stopped; run it again, and use a backup if the store is often written"
            )
        return replace(run_shard(job, started.task, shard), warnings=warnings)


@lru_cache(1)
def _unpickled(pickled_job: bytes, _version: str) -> Job:
    """Return a job, which a worker keeps so that it loads a model only once."""
    job: Job = pickle.loads(pickled_job)  # it came from the client, as all of Dask's tasks do
    return job
