"""What each command's `-o` does to a row. A job can be pickled, and started on any machine.

Once it is started, all its rows meet one commit of the store.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from ngramdb._util.quota import Quota
from ngramdb.lm.handles import ModelHandle
from ngramdb.pipeline import tasks
from ngramdb.pipeline.band import Band
from ngramdb.pipeline.columns import AddColumn, AddedColumns
from ngramdb.pipeline.running import Task
from ngramdb.results import Correction, Score

_SCORING_BATCH_CHARS = 600_000  # whole rows take several times the memory of their texts


class Started(NamedTuple):
    """A job's task, and a function that gives a text which changes whenever its results may."""

    task: Task[Any]
    version: Callable[[], str]


@dataclass(frozen=True)
class Job:
    """A task to run over some rows, the columns to add from its results, and the rows to keep.

    Attributes:
        stage: The name of the work, in reports of progress.
        start: Starts the task, given a number of threads.
        as_documents: Whether a whole text file is one row.
        ranked_by: The key that `best` goes by. Lower is better for a perplexity, and else higher.
        is_stateful: Whether a row's result depends on the rows before it.
    """

    stage: str
    start: Callable[[int], AbstractContextManager[Started]]
    added: AddedColumns
    as_documents: bool = False
    band: Band | None = None
    best: Quota | None = None
    ranked_by: str = ""
    is_stateful: bool = False


def scoring_job(
    handle: ModelHandle,
    adapt: bool,
    bos: bool,
    eos: bool,
    add_column: AddColumn,
    band: Band,
    best: int | str | None,
    is_contrast: bool,
) -> Job:
    """Return the job that adds each row's perplexity and, for a contrast, its difference."""
    usual = {"perplexity": "perplexity"} | ({"difference": "difference"} if is_contrast else {})
    return Job(
        "scoring",
        partial(_start_scoring, handle, adapt, bos, eos, band.max_unknown),
        AddedColumns.parse(add_column, usual, Score, {"per_token", "difference"} - usual.keys()),
        band=band,
        best=None if best is None else Quota.parse(best, "best"),
        ranked_by=list(usual)[-1],
        is_stateful=adapt,
    )


@contextmanager
def _start_scoring(
    handle: ModelHandle, adapt: bool, bos: bool, eos: bool, max_unknown: float | None, threads: int
) -> Iterator[Started]:
    with handle.pinned() as pinned:
        task = tasks.scoring(pinned, adapt, threads, bos, eos, max_unknown=max_unknown)
        task = replace(task, batch_chars=min(task.batch_chars, _SCORING_BATCH_CHARS))
        options = f"{adapt} {bos} {eos}" + ("" if max_unknown is None else f" {float(max_unknown)}")
        yield Started(task, lambda: f"{pinned.version()} {options}")


def correcting_job(handle: ModelHandle, add_column: AddColumn) -> Job:
    """Return the job that adds each row's text with its spelling mended."""
    added = AddedColumns.parse(add_column, {"corrected": "corrected"}, Correction)
    return Job("correcting", partial(_start_correcting, handle), added)


@contextmanager
def _start_correcting(handle: ModelHandle, _threads: int) -> Iterator[Started]:
    with handle.pinned() as pinned:
        yield Started(tasks.correcting(pinned), pinned.version)
