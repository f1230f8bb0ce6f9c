"""Rescoring a whole n-best list with a model, and writing its best rows to a table."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import tee
from operator import attrgetter

from ngramdb._util.outfiles import Guard, not_an_input, output_file
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import batches
from ngramdb.apps.error_rates import References, error_rates
from ngramdb.apps.rescoring import (
    Candidate,
    Nbest,
    Weights,
    Winner,
    is_transcript,
    winners,
    write_transcript,
)
from ngramdb.batch.jobs import AddColumn, AddedColumns, run
from ngramdb.batch.passes import Done, write_rows
from ngramdb.batch.tasks import Scoring
from ngramdb.batch.writing import is_folder
from ngramdb.errors import option, require
from ngramdb.files.corpus import Item, Texts, as_many, paths_of
from ngramdb.files.outputs import writer_for
from ngramdb.files.records import Rows
from ngramdb.lm.probability import trace
from ngramdb.results import ErrorRates, Hypothesis, ProgressCallback, Written
from ngramdb.settings import StrPath
from ngramdb.text.symbols import START, STOP

_WINNERS_AT_ONCE = 2000


class Rescoring:
    """One n-best list, under a model and some `RescoringOptions`."""

    def __init__(
        self,
        scoring: Scoring,
        nbest: Texts,
        group: str | None,
        *,
        group_size: int | None = None,
        score_column: str | None = None,
        costs: StrPath | Sequence[StrPath] | None = None,
        lm_weight: float = 1.0,
        word_bonus: float = 0.0,
        references: References | None = None,
        tune: bool = False,
    ) -> None:
        require(
            not tune or references is not None,
            f"{option('tune', True)} needs {option('references')}",
        )
        self._scoring, self._references, self._tune = scoring, references, tune
        self._nbest = Nbest(as_many(nbest), group, group_size, score_column, costs)
        self._weights = Weights(lm_weight, word_bonus)

    def best(self) -> list[Hypothesis] | ErrorRates:
        """Return each group's best hypothesis or, given references, the error rates."""
        scored = self._scored(self._nbest.candidates(False))
        if self._references is None:
            return [winner.hypothesis for winner in winners(scored, self._weights)]
        return error_rates(scored, self._nbest, self._references, self._weights, self._tune)

    def write(
        self, out: StrPath, add_column: AddColumn, progress: ProgressCallback | None
    ) -> Written | ErrorRates:
        """Write each group's best row. Return a summary or, given references, the error rates."""
        meter = ProgressMeter(progress, "scoring", None, "records")
        scored = self._scored(meter.counting(self._nbest.candidates(True)))
        weights, rates = self._weights, None
        if self._references is not None:
            measured, scored = tee(scored)
            rates = error_rates(measured, self._nbest, self._references, weights, self._tune)
            weights = Weights(rates.lm_weight, rates.word_bonus)
        inputs = *self._nbest.cost_files, self._references
        paths = [os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike)]
        guards = self._scoring.handle.guard(), not_an_input(paths)
        write = write_transcript if is_transcript(out) else _write_table
        written = write(winners(scored, weights), self._nbest.rows, out, guards, add_column)
        return rates or written

    def _scored(self, candidates: Iterable[Candidate]) -> Iterator[tuple[Candidate, float]]:
        """Yield each hypothesis with its log10 probability, all under one commit of the model."""
        originals, copies = tee(candidates)
        with self._scoring.handle.pinned() as pinned:
            with pinned.open() as model:
                (empty,) = trace(model, [STOP], [START])
            scores = run(replace(self._scoring, handle=pinned).task(), (c.text for c in copies))
            for each, score in zip(originals, scores, strict=True):
                yield each, empty.log10_prob if score.log10_prob is None else score.log10_prob


def _write_table(
    winners: Iterable[Winner],
    nbest: Iterable[Item],
    out: StrPath,
    guards: Iterable[Guard],
    add_column: AddColumn,
) -> Written:
    """Write the best rows of an n-best list in the list's order. They are found only if need be."""
    require(not is_folder(out), "a group may span several files, so give a file to write to")
    added = AddedColumns.parse(add_column, {"total": "total"}, Hypothesis)
    new_writer = writer_for(out)
    with output_file(out, *guards, not_an_input(paths_of(nbest))) as file:
        best = sorted(winners, key=attrgetter("place"))
        done = (
            Done([*Rows.of(each.record for each in some)], [each.hypothesis for each in some], None)
            for some in batches(best, lambda _: 1, _WINNERS_AT_ONCE)
        )
        tally = write_rows(done, added, "total", nbest, new_writer, file)
    return replace(tally, records=sum(each.rows for each in best)).summary(out)
