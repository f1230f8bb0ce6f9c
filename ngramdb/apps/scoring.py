"""Scoring many texts with one model: to give their scores, to filter them, or to write them out.

A task borrows its model anew for every batch, and so sees the latest commit unless that is pinned.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any

from ngramdb._util.arguments import Quota
from ngramdb.batch.jobs import (
    DETAILED_BATCH_CHARS,
    AddColumn,
    AddedColumns,
    Band,
    Job,
    Started,
    Task,
    run,
    run_batches,
)
from ngramdb.errors import option, require
from ngramdb.files.corpus import Item, Texts, as_many, estimated_tokens
from ngramdb.lm.adapting import ADAPTING_BATCH_CHARS, DocumentScorer
from ngramdb.lm.encoding import batch_chars
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.score import require_perplexity, score_batch
from ngramdb.results import Score, Written
from ngramdb.settings import DEFAULT_MEMORY, Resources, StrPath

MAX_UNKNOWN = 0.5  # the default share of a text's letters that a filter lets be unknown
_JOB_BATCH_CHARS = 600_000  # whole rows take several times the memory of their texts


@dataclass(frozen=True)
class Scoring:
    """A model with its `ScoringOptions`, and the limits of the texts to keep. It can be pickled."""

    handle: ModelHandle
    adapt: bool
    bos: bool
    eos: bool
    is_contrast: bool
    jobs: int
    band: Band = field(default=Band("perplexity", None, None))
    best: Quota | None = None

    @staticmethod
    def of(
        handle: ModelHandle,
        adapt: bool,
        texts: Texts,
        *,
        bos: bool = True,
        eos: bool = True,
        against: str | None = None,
        jobs: int | None = None,
        memory: int | str = DEFAULT_MEMORY,
        spill_dir: StrPath | None = None,
    ) -> "Scoring":
        """Check the options, and choose the form of the model that suits so much text."""
        require(
            not adapt or against is None,
            f"give either {option('against')} or {option('adapt', True)}, not both",
        )
        resources = Resources.of(memory, jobs, spill_dir)
        handle = handle if against is None else handle.against(against)
        handle = handle.for_job(estimated_tokens(texts), resources)
        return Scoring(handle, adapt, bos, eos, against is not None, resources.jobs)

    def within(
        self,
        least: float | None,
        most: float | None,
        max_unknown: float | None,
        best: int | str | None = None,
    ) -> "Scoring":
        """Add limits on the perplexity, after checking that the model can filter by them."""
        if max_unknown is None and (least, most, best) != (None, None, None):
            max_unknown = MAX_UNKNOWN
        band = Band("perplexity", least, most, max_unknown)
        with self.handle.peek() as model:
            require_perplexity(model)
        return replace(self, band=band, best=None if best is None else Quota.parse(best, "best"))

    def task(self, per_token: bool = False) -> Task[Score]:
        """Return the task that scores each text.

        To adapt, it reads them in order on one thread, with the parameters saved at its start.
        """
        with self.handle.peek() as model:
            size = DETAILED_BATCH_CHARS if per_token else batch_chars(model, self.jobs)
        adapter = DocumentScorer(self.handle.adapting_parameters()) if self.adapt else None
        options = self.bos, self.eos, per_token, adapter, self.band.max_unknown

        def score(items: Sequence[Item]) -> Sequence[Score]:
            with self.handle.open() as model:
                return score_batch(model, items, *options)

        if self.adapt:
            return Task(score, 1, min(size, ADAPTING_BATCH_CHARS))
        return Task(score, self.jobs, size)

    def scores(self, many: Iterable[Item], per_token: bool) -> Iterator[Score]:
        """Yield each text's score. The model is untouched until one is asked for."""
        yield from run(self.task(per_token), many)

    def passing_scores(self, texts: Texts, per_token: bool) -> Iterator[Score | None]:
        """Return a lazy iterator of each text's score if it is within the limits, or else None."""
        return (
            score if passes else None
            for _, scores in run_batches(self.task(per_token), as_many(texts))
            for score, passes in zip(scores, self.band.mask(scores), strict=True)
        )

    def passing(self, texts: Texts) -> Iterator[Any]:
        """Return a lazy iterator of the texts that are within the limits, or the best of those."""
        if self.best:
            from ngramdb.batch.running import best_items

            return best_items(self._job(), as_many(texts), self.jobs)
        best = option("best")
        require(self.band, f"give {option('max_perplexity')}, {option('min_perplexity')} or {best}")
        require(not self.is_contrast, f"{option('against')} filters nothing without {best}")
        scored = run_batches(self.task(), as_many(texts))
        return chain.from_iterable(compress(some, self.band.mask(s)) for some, s in scored)

    def write(
        self, texts: Texts, out: StrPath, add_column: AddColumn = (), **output: Any
    ) -> Written:
        """Write the rows that pass, with their perplexity and, for a contrast, their difference."""
        from ngramdb.batch.running import write  # a short command starts without it

        return write(self._job(add_column), texts, out, self.handle.guard(), self.jobs, **output)

    def _job(self, add_column: AddColumn = ()) -> Job:
        usual = {key: key for key in ["perplexity", *["difference"] * self.is_contrast]}
        return Job(
            "scoring",
            self._start,
            AddedColumns.parse(add_column, usual, Score, {"per_token", "difference"} - {*usual}),
            band=self.band,
            best=self.best,
            ranked_by=list(usual)[-1],
            is_stateful=self.adapt,
        )

    @contextmanager
    def _start(self, threads: int) -> Iterator[Started]:
        with self.handle.pinned() as pinned:
            task = replace(self, handle=pinned, jobs=threads).task()
            task = replace(task, batch_chars=min(task.batch_chars, _JOB_BATCH_CHARS))
            options = f"{self.adapt} {self.bos} {self.eos}"
            if self.band.max_unknown is not None:
                options += f" {float(self.band.max_unknown)}"
            yield Started(task, lambda: f"{pinned.version()} {options}")
