"""The tasks and jobs that need one model: scoring, and correcting.

A task borrows its model anew for every batch, and so sees the latest commit unless that is pinned.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from ngramdb._util.arguments import Quota
from ngramdb.batch.jobs import (
    DETAILED_BATCH_CHARS,
    AddColumn,
    AddedColumns,
    Band,
    Job,
    Started,
    Task,
)
from ngramdb.errors import option, require
from ngramdb.files.corpus import Item, texts_in
from ngramdb.lm.adapting import ADAPTING_BATCH_CHARS, DocumentScorer
from ngramdb.lm.encoding import batch_chars
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.perplexity import require_perplexity
from ngramdb.lm.score import score_batch
from ngramdb.results import Correction, Score

MAX_UNKNOWN = 0.5  # the default share of a text's letters that a filter lets be unknown
_JOB_BATCH_CHARS = 600_000  # whole rows take several times the memory of their texts


def scoring(
    handle: ModelHandle,
    adapt: bool,
    jobs: int,
    bos: bool,
    eos: bool,
    per_token: bool = False,
    max_unknown: float | None = None,
) -> Task[Score]:
    """Return the task that scores each text.

    To adapt, it reads them in order on one thread, with the parameters that are saved at its start.
    """
    with handle.open() as model:
        require(
            not (adapt and model.contrast),
            f"give either {option('against')} or {option('adapt', True)}, not both",
        )
        size = DETAILED_BATCH_CHARS if per_token else batch_chars(model, jobs)
    adapter = DocumentScorer(handle.adapting_parameters()) if adapt else None

    def score(items: Sequence[Item]) -> Sequence[Score]:
        with handle.open() as model:
            return score_batch(model, items, bos, eos, per_token, adapter, max_unknown)

    return Task(score, 1, min(size, ADAPTING_BATCH_CHARS)) if adapt else Task(score, jobs, size)


def perplexity_band(
    handle: ModelHandle,
    least: float | None,
    most: float | None,
    max_unknown: float | None,
    best: int | str | None,
) -> Band:
    """Return the limits of the texts to keep, after checking that the model can filter by them."""
    if max_unknown is None and (least, most, best) != (None, None, None):
        max_unknown = MAX_UNKNOWN
    band = Band("perplexity", least, most, max_unknown)
    with handle.open() as model:
        require_perplexity(model)
    return band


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
        task = scoring(pinned, adapt, threads, bos, eos, max_unknown=max_unknown)
        task = replace(task, batch_chars=min(task.batch_chars, _JOB_BATCH_CHARS))
        options = f"{adapt} {bos} {eos}" + ("" if max_unknown is None else f" {float(max_unknown)}")
        yield Started(task, lambda: f"{pinned.version()} {options}")


def correcting(handle: ModelHandle) -> Task[Correction]:
    """Return the task that mends each text's spelling."""
    from ngramdb.apps.spelling.correct import correct_batch  # no other task needs its libraries

    def correct(items: Sequence[Item]) -> list[Correction]:
        with handle.open() as model:
            return correct_batch(model, texts_in(items))

    return Task(correct)


def correcting_job(handle: ModelHandle, add_column: AddColumn) -> Job:
    """Return the job that adds each row's text with its spelling mended."""
    added = AddedColumns.parse(add_column, {"corrected": "corrected"}, Correction)
    return Job("correcting", partial(_start_correcting, handle), added)


@contextmanager
def _start_correcting(handle: ModelHandle, _threads: int) -> Iterator[Started]:
    with handle.pinned() as pinned:
        yield Started(correcting(pinned), pinned.version)
