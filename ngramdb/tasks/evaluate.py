"""Scoring texts and corpora."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise, repeat
from typing import Any, TypeVar

import numpy as np

from ngramdb.arrays import Array
from ngramdb.counting.windows import windows, with_history
from ngramdb.errors import InputError, ModelError
from ngramdb.results import Perplexity, ProgressCallback, Score, TokenScore
from ngramdb.symbols import STOP_ID, UNKNOWN_ID
from ngramdb.tasks.progress import Meter
from ngramdb.tasks.scorer import OOV, Scorer
from ngramdb.text.chunks import Chunk
from ngramdb.text.corpus import Texts, running_text
from ngramdb.text.encoder import encoded
from ngramdb.text.streams import string_blocks
from ngramdb.text.tokenizers import Text

log = logging.getLogger("ngramdb")

Result = TypeVar("Result", Score, TokenScore)

_FIGURES_AT_ONCE = 1_500_000  # windows × order


@dataclass(frozen=True, slots=True)
class Batch:
    """Some texts, tokenised. Text i has the tokens from `bounds[i]` to `bounds[i + 1]`."""

    chunk: Chunk
    ids: Array
    bounds: Array

    @classmethod
    def of(cls, scorer: Scorer, texts: Sequence[Text]) -> "Batch":
        lines = [scorer.tokenizer.line(text) for text in texts]
        joined = "".join(string_blocks("\n".join(lines) + "\n", "the text"))
        chunk, line_ends = scorer.tokenizer.encode(joined)
        if len(line_ends) > len(lines):
            line_ends = line_ends[np.cumsum([line.count("\n") + 1 for line in lines]) - 1]
        return cls(chunk, scorer.encode(chunk.tokens).take(chunk.indices), np.append(0, line_ends))

    def sums(self, values: Array) -> Array:
        """The total of each text's values."""
        filled = np.flatnonzero(np.diff(self.bounds))
        sums = np.zeros(len(self.bounds) - 1)
        sums[filled] = np.add.reduceat(values, self.bounds[filled], dtype=float)
        return sums


def all_windows(
    pieces: Iterable[Array], order: int, bos: bool = True
) -> Iterator[tuple[Array, Array]]:
    """The windows of a stream of ids in bounded batches, and which of them end in an OOV."""
    for batch in with_history(pieces, order, _FIGURES_AT_ONCE // order):
        yield windows(np.abs(batch), order, bos), batch[order - 1 :] == OOV


def corpus_windows(
    scorer: Scorer, texts: Texts, progress: ProgressCallback | None = None
) -> Iterator[tuple[Array, Array]]:
    chunks = encoded(running_text(texts, scorer.tokenizer), scorer.tokenizer)
    pieces = (scorer.encode(chunk.tokens).take(chunk.indices) for chunk in chunks)
    meter = Meter(progress, "scoring", None, "tokens")
    for batch, oov in all_windows(pieces, scorer.order):
        yield batch, oov
        meter.advance(len(oov))
    if not meter.done:
        raise InputError("there is no text to score: the input is empty or blank")


def log10s(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log10(probabilities)


def score_batch(
    scorer: Scorer, texts: Sequence[Text], bos: bool, eos: bool, per_token: bool
) -> list[Score]:
    batch = Batch.of(scorer, texts)
    shown = [text if isinstance(text, str) else " ".join(text) for text in texts]
    if not len(batch.ids):
        return list(map(Score, shown))
    parts = [scorer.probabilities(part) for part, _ in all_windows([batch.ids], scorer.order, bos)]
    probabilities, matched = map(np.concatenate, zip(*parts, strict=True))
    logs, oov, scored = log10s(probabilities), batch.ids == OOV, eos | (batch.ids != STOP_ID)
    totals, tokens = batch.sums(np.where(scored, logs, 0)), batch.sums(scored)
    known, oovs = batch.sums(np.where(scored & ~oov, logs, 0)), batch.sums(oov)
    with np.errstate(all="ignore"):
        means = totals / tokens
        perplexities = 10 ** -np.stack([means, known / (tokens - oovs)])
    columns = [
        totals.tolist(),
        means.tolist(),
        *np.where(
            np.isnan(perplexities) | (not scorer.kind.normalised), None, perplexities
        ).tolist(),  # type: ignore[call-overload]
        tokens.astype(int).tolist(),
        oovs.astype(int).tolist(),
    ]
    if per_token:
        words = np.array(batch.chunk.tokens, object).take(batch.chunk.indices)
        figures = (each[scored].tolist() for each in (words, probabilities, logs, matched, oov))
        details = _results(TokenScore, list(figures))
        ends = np.cumsum(tokens, dtype=int).tolist()
        columns.append([details[start:stop] for start, stop in pairwise([0, *ends])])
    else:
        columns.append([None] * len(texts))
    scores = _results(Score, [shown, *columns])
    for blank in np.flatnonzero(tokens == 0).tolist():
        scores[blank] = Score(shown[blank])
    return scores


def _results(kind: type[Result], columns: list[list[Any]]) -> list[Result]:
    """`map(kind, *columns)` in half the time: a frozen `__init__` sets its slots one by one."""
    results = list(map(object.__new__, repeat(kind, len(columns[0]))))
    for field, column in zip(fields(kind), columns, strict=True):
        deque(map(getattr(kind, field.name).__set__, results, column), maxlen=0)
    return results


class Tally:
    """Running totals for a perplexity."""

    def __init__(self) -> None:
        self._total = self._known = 0.0
        self._tokens = self._oovs = self._zeros = 0

    def add(self, probabilities: Array, oov: Array) -> None:
        logs = log10s(probabilities)
        self._total += float(logs.sum())
        self._known += float(logs[~oov].sum())
        self._tokens += len(oov)
        self._oovs += int(np.count_nonzero(oov))
        self._zeros += int(np.count_nonzero(probabilities == 0))

    def result(self) -> Perplexity:
        return Perplexity(
            math.pow(10, -self._total / self._tokens),
            math.pow(10, -self._known / (self._tokens - self._oovs)),
            self._total,
            self._tokens,
            self._oovs,
            self._zeros,
        )


def perplexity(scorer: Scorer, texts: Texts, progress: ProgressCallback | None) -> Perplexity:
    require_perplexity(scorer)
    tally = Tally()
    for batch, oov in corpus_windows(scorer, texts, progress):
        tally.add(scorer.probabilities(batch)[0], oov)
    return tally.result()


def require_perplexity(scorer: Scorer) -> None:
    if not scorer.kind.normalised:
        raise ModelError(
            f"{scorer.kind.name} gives scores, not probabilities, so it has no perplexity; "
            "rank with score, or choose another -s"
        )


def warn_if_junk_scores_well(scorer: Scorer) -> None:
    if count := scorer.lookup.unigrams(scorer.model_ids, np.array([UNKNOWN_ID]))[0]:
        log.warning(
            "<unk> has a count of %d in this model, so text made of unknown words scores well; "
            "filter on the number of OOVs too",
            count,
        )
