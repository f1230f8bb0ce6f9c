"""The work on one file of a folder, which runs here or on a Dask worker."""

import pickle
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from ngramdb._util.arrays import Array
from ngramdb._util.outfiles import output_file
from ngramdb.errors import InputError, ModelError
from ngramdb.inputs.corpus import Corpus
from ngramdb.inputs.files import InputFile
from ngramdb.inputs.formats.reader import reader_for
from ngramdb.inputs.streams import NotTextError
from ngramdb.messages import holding_warnings, warn
from ngramdb.outputs.registry import writer_like
from ngramdb.pipeline.jobs import Job
from ngramdb.pipeline.manifest import UNREADABLE, FileState
from ngramdb.pipeline.passes import Tally, ranked, results_of, write_rows
from ngramdb.pipeline.ranking import Ranking
from ngramdb.pipeline.rows import whole_rows
from ngramdb.pipeline.running import Task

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
