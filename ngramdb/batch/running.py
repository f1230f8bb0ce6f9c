"""Running a job over an input, and writing its rows to a new table or to a folder of them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress

from ngramdb._util.outfiles import Guard, not_an_input, output_file
from ngramdb._util.progress import ProgressMeter
from ngramdb.batch.jobs import Job, run_batches
from ngramdb.batch.passes import Done, ranked, results_of, whole_rows, write_rows
from ngramdb.errors import option, require
from ngramdb.files.corpus import Corpus, Item, Texts, as_many, paths_of
from ngramdb.files.outputs import writer_for
from ngramdb.results import ProgressCallback, Written
from ngramdb.settings import StrPath


def write(
    job: Job,
    texts: Texts,
    out: StrPath,
    guard: Guard,
    threads: int = 1,
    *,
    dask: str | None = None,
    progress: ProgressCallback | None = None,
    force: bool = False,
) -> Written:
    """Run a job over an input's rows, and write them with its columns to a file or a folder."""
    many = as_many(texts)
    if job.best:
        _require_rereadable(many)
    if is_folder(out):
        from ngramdb.batch.folders import write_folder  # no other run needs its imports

        return write_folder(job, many, out, guard, threads, dask, progress, force)
    require(not dask, f"{option('dask')} needs a folder to write to; end the output's name with /")
    new_writer, chosen, read = writer_for(out), None, None
    with (
        output_file(out, guard, not_an_input(paths_of(many))) as file,
        job.start(threads) as (task, _),
    ):

        def results(stage: str) -> Iterator[Done]:
            meter = ProgressMeter(progress, stage, None, "records")
            return results_of(job, task, whole_rows(many, job), chosen, meter.advance)

        if job.best:
            ranking, read = ranked(job, results(job.stage))
            chosen = ranking.best(job.best.of(ranking.rows))
        done = results("writing" if job.best else job.stage)
        written = write_rows(done, job.added, job.ranked_by, many, new_writer, file)
    return replace(read or written, kept=written.kept).summary(out)


def best_items(job: Job, many: Iterable[Item], threads: int) -> Iterator[Item]:
    """Yield the items of an input that a job's `best` chooses, unchanged and in order."""
    assert job.best and job.band
    _require_rereadable(many)
    with job.start(threads) as (task, _):
        done = (Done([], results, job.band.mask(results)) for _, results in run_batches(task, many))
        ranking, _ = ranked(job, done)
    yield from compress(many, ranking.best(job.best.of(ranking.rows)))


def _require_rereadable(many: Iterable[Item]) -> None:
    is_stream = isinstance(many, Corpus) and any(file.size is None for file in many.files)
    require(
        not (is_stream or isinstance(many, Iterator)),
        f"{option('best')} reads its input twice, so that can't be a pipe or an iterator",
    )


def is_folder(out: StrPath) -> bool:
    """Return whether an output's path means a folder."""
    return os.fspath(out).endswith(("/", os.sep)) or os.path.isdir(out)
