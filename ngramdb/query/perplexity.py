"""Totals over a corpus."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import overlapped
from ngramdb.errors import ModelError
from ngramdb.inputs.texts import Texts, as_many, running_text
from ngramdb.lm.protocol import LanguageModel
from ngramdb.messages import option
from ngramdb.query.batch import Batch, require_text
from ngramdb.query.documents import Documents
from ngramdb.results import Perplexity, ProgressCallback
from ngramdb.settings import MAX_ORDER
from ngramdb.tokens.tokenizer import Text
from ngramdb.tokens.vocabulary import OOV

_LEAD_RUNS = 4 * MAX_ORDER  # enough for a context, though some runs may give no token


@dataclass
class PerplexityTotals:
    """Running totals for a perplexity."""

    total: float = 0.0
    known: float = 0.0  # the total without OOVs
    tokens: int = 0
    oovs: int = 0
    zeros: int = 0

    @classmethod
    def of(cls, logs: Array, oov: Array) -> "PerplexityTotals":
        """The totals of some tokens' log10 probabilities."""
        total = float(logs.sum())
        if math.isfinite(total):
            known, zeros = total - float(logs[oov].sum()), 0
        else:
            known, zeros = float(logs[~oov].sum()), int(np.count_nonzero(np.isinf(logs)))
        return cls(total, known, len(logs), int(np.count_nonzero(oov)), zeros)

    def __add__(self, other: "PerplexityTotals") -> "PerplexityTotals":
        return PerplexityTotals(*map(operator.add, vars(self).values(), vars(other).values()))

    def result(self) -> Perplexity:
        return Perplexity(
            _power(-self.total / self.tokens),
            _power(-self.known / (self.tokens - self.oovs)),
            self.total,
            self.tokens,
            self.oovs,
            self.zeros,
        )


def _power(log10: float) -> float:
    return math.pow(10, log10) if log10 < 308 else math.inf


def perplexity(
    current: Callable[[], AbstractContextManager[LanguageModel]],
    texts: Texts,
    jobs: int,
    progress: ProgressCallback | None,
) -> Perplexity:
    """The totals of any amount of text. `current` gives each thread the same model."""
    with current() as model:
        require_perplexity(model)
        blocks = _blocks(running_text(texts, model.tokenizer), batch_chars(model, jobs))

    def score(block: tuple[str, str]) -> PerplexityTotals:
        lead, text = block
        with current() as model:
            ids, _ = model.encode_text(lead + text)
            done = len(model.encode_text(lead)[0]) if lead else 0
            return PerplexityTotals.of(model.log10_probabilities(ids)[done:], ids[done:] == OOV)

    return _summed(overlapped(score, blocks, jobs), progress)


def adapted_perplexity(
    model: LanguageModel, texts: Texts, progress: ProgressCallback | None
) -> Perplexity:
    """The same for a model with a memory, which has to read each document in order."""
    require_perplexity(model)
    documents = Documents()

    def score(texts: list[Text]) -> PerplexityTotals:
        batch = Batch.of(model, texts)
        logs = documents.adapted(model, batch, model.log10_probabilities(batch.ids), bos=True)
        return PerplexityTotals.of(logs, batch.ids == OOV)

    return _summed(map(score, documents.batches(as_many(texts), model.batch_chars)), progress)


def _summed(parts: Iterable[PerplexityTotals], progress: ProgressCallback | None) -> Perplexity:
    totals, meter = PerplexityTotals(), ProgressMeter(progress, "scoring", None, "tokens")
    for part in parts:
        totals += part
        meter.advance(part.tokens)
    require_text(totals.tokens)
    return totals.result()


def batch_chars(model: LanguageModel, jobs: int) -> int:
    """More than two threads share the memory that two would take."""
    return max(model.batch_chars * 2 // max(jobs, 2), min(model.batch_chars, 300_000))


def _blocks(pieces: Iterable[str], size: int) -> Iterator[tuple[str, str]]:
    """Text in blocks that can be scored apart, each after its lead.

    A block ends with a line if it can. Otherwise the next one's lead is the end of that line so
    far, which gives it a context and is not scored again.
    """
    lead = pending = ""
    for piece in pieces:
        pending += piece
        start = 0
        while len(pending) - start >= size:
            end = pending.rfind("\n", start, start + size) + 1 or pending.find("\n", start) + 1
            block = pending[start : end or None]
            yield lead, block
            lead = "" if end else _last_runs(lead + block)
            start += len(block)
        pending = pending[start:]
    if pending:
        yield lead, pending


def _last_runs(text: str) -> str:
    earlier = text.rsplit(None, _LEAD_RUNS)
    return text[len(earlier[0]) :] if len(earlier) > _LEAD_RUNS else text


def require_perplexity(model: LanguageModel) -> None:
    """Refuse a model whose scores don't sum to 1."""
    if not model.normalised:
        raise ModelError(
            f"{model.smoothing} gives scores, not probabilities, so it has no perplexity; "
            f"rank with score, or choose another {option('smoothing')}"
        )
