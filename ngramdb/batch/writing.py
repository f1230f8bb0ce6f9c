"""The end of the pipeline that writes rows to a new table, or to a folder of them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from operator import attrgetter
from typing import Any

from ngramdb._util.arrays import Array
from ngramdb._util.outfiles import Guard, not_an_input, output_file
from ngramdb._util.progress import ProgressMeter
from ngramdb.apps.rescoring import Winner
from ngramdb.batch.jobs import AddColumn, AddedColumns, Job
from ngramdb.batch.passes import (
    Done,
    Tally,
    ranked,
    require_rereadable,
    results_of,
    whole_rows,
    write_rows,
)
from ngramdb.batch.running import Task
from ngramdb.errors import option, require
from ngramdb.files.corpus import Item, Texts, as_many, paths_of
from ngramdb.files.outputs import writer_for
from ngramdb.files.records import RecordBlock
from ngramdb.results import Hypothesis, ProgressCallback, Written
from ngramdb.settings import StrPath

_WINNERS_AT_ONCE = 2000


def write(
    job: Job,
    texts: Texts,
    out: StrPath,
    guard: Guard,
    threads: int,
    dask: str | None,
    progress: ProgressCallback | None,
    force: bool = False,
) -> Written:
    """Run a job over an input's rows, and write them with its columns to a file or a folder."""
    many = as_many(texts)
    if job.best:
        require_rereadable(many)
    if _is_folder(out):
        from ngramdb.batch.folders import write_folder  # no other run needs its imports

        return write_folder(job, many, out, guard, threads, dask, progress, force)
    require(not dask, f"{option('dask')} needs a folder to write to; end the output's name with /")
    new_writer = writer_for(out)
    with (
        output_file(out, guard, not_an_input(paths_of(many))) as file,
        job.start(threads) as (task, _),
    ):
        rows = whole_rows(many, job.as_documents)
        chosen, ranked_tally = _choice(job, task, rows, progress) if job.best else (None, None)
        meter = ProgressMeter(progress, "writing" if job.best else job.stage, None, "records")
        done = results_of(job, task, whole_rows(many, job.as_documents), chosen, meter.advance)
        added = job.added.with_partitions(many)
        tally = write_rows(done, added, job.ranked_by, many, new_writer, file)
    return replace(ranked_tally or tally, kept=tally.kept).summary(out)


def best_items(job: Job, many: Iterable[Item], threads: int) -> Iterator[Item]:
    """Yield the items of an input that a job's `best` chooses, unchanged and in order."""
    require_rereadable(many)
    with job.start(threads) as (task, _):
        chosen, _ = _choice(job, task, many, None)
    yield from compress(many, chosen)


def _choice(
    job: Job, task: Task[Any], rows: Iterable[Any], progress: ProgressCallback | None
) -> tuple[Array, Tally]:
    """Return a mask of the best rows, and the tally of them all."""
    assert job.best
    meter = ProgressMeter(progress, job.stage, None, "records")
    ranking, tally = ranked(job, task, rows, meter.advance)
    return ranking.best(job.best.of(ranking.rows)), tally


def write_winners(
    winners: Iterable[Winner],
    nbest: Iterable[Item],
    out: StrPath,
    guards: Iterable[Guard],
    add_column: AddColumn,
) -> Written:
    """Write the best rows of an n-best list in the list's order. They are found only if need be."""
    require(not _is_folder(out), "a group may span several files, so give a file to write to")
    added, new_writer = (
        AddedColumns.parse(add_column, {"total": "total"}, Hypothesis),
        writer_for(out),
    )
    with output_file(out, *guards, not_an_input(paths_of(nbest))) as file:
        best = sorted(winners, key=attrgetter("place"))
        parts = (best[n : n + _WINNERS_AT_ONCE] for n in range(0, len(best), _WINNERS_AT_ONCE))
        done = (
            Done(
                RecordBlock.of(each.record for each in part),
                [each.hypothesis for each in part],
                None,
            )
            for part in parts
        )
        tally = write_rows(done, added.with_partitions(nbest), "total", nbest, new_writer, file)
    return replace(tally, records=sum(each.rows for each in best)).summary(out)


def _is_folder(out: StrPath) -> bool:
    """Return whether an output's path means a folder."""
    return os.fspath(out).endswith(("/", os.sep)) or os.path.isdir(out)
