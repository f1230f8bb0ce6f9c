"""The perplexity of a whole corpus."""

import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import overlapped
from ngramdb.errors import ModelError, option
from ngramdb.files.corpus import Texts, running_text
from ngramdb.lm.adapting import DocumentScorer, scored_in_order
from ngramdb.lm.encoding import batch_chars, require_text, warn_of_mismatch
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.protocol import LanguageModel
from ngramdb.results import Perplexity, ProgressCallback
from ngramdb.settings import MAX_ORDER
from ngramdb.text.vocabulary import OOV

_LEAD_RUNS = 4 * MAX_ORDER  # enough for a context, though some runs may give no token


@dataclass
class PerplexityTotals:
    """The sums from which a perplexity is worked out. Those of two texts can be added."""

    total: float = 0.0
    known: float = 0.0  # the total without OOVs
    tokens: int = 0
    oovs: int = 0
    zeros: int = 0

    @classmethod
    def of(cls, logs: Array, oov: Array) -> "PerplexityTotals":
        """Return the totals of some tokens, given their log10 probabilities and OOV flags."""
        total = float(logs.sum())
        if math.isfinite(total):
            known, zeros = total - float(logs[oov].sum()), 0
        else:
            known, zeros = float(logs[~oov].sum()), int(np.count_nonzero(np.isinf(logs)))
        return cls(total, known, len(logs), int(np.count_nonzero(oov)), zeros)

    def __add__(self, other: "PerplexityTotals") -> "PerplexityTotals":
        return PerplexityTotals(*map(operator.add, vars(self).values(), vars(other).values()))

    def result(self) -> Perplexity:
        means = self.total / self.tokens, self.known / (self.tokens - self.oovs)
        overall, known = (10**-mean if mean > -308 else math.inf for mean in means)
        return Perplexity(overall, known, self.total, self.tokens, self.oovs, self.zeros)


def perplexity(
    handle: ModelHandle, texts: Texts, jobs: int, progress: ProgressCallback | None
) -> Perplexity:
    """Return the perplexity of any amount of text, all of it under one commit of the model."""

    def score(block: tuple[str, str]) -> PerplexityTotals:
        lead, text = block
        with pinned.open() as model:
            ids, _ = model.vocabulary.encode_text(model.tokenizer, lead + text)
            warn_of_mismatch(model, text, ids)
            done = len(model.vocabulary.encode_text(model.tokenizer, lead)[0]) if lead else 0
            return PerplexityTotals.of(model.log10_probabilities(ids)[done:], ids[done:] == OOV)

    with handle.pinned() as pinned:
        with pinned.peek() as model:
            require_perplexity(model)
            blocks = _blocks(running_text(texts, model.tokenizer), batch_chars(model, jobs))
        return _summed(overlapped(score, blocks, jobs), progress)


def adapted_perplexity(
    handle: ModelHandle, texts: Texts, progress: ProgressCallback | None
) -> Perplexity:
    """Return the perplexity of any amount of text, adapting to each document as it is read."""
    documents = DocumentScorer(handle.adapting_parameters())
    with handle.peek() as model:
        require_perplexity(model)
    with handle.open() as model:
        parts = (
            PerplexityTotals.of(documents.adapted(items, batch, logs, bos=True), batch.ids == OOV)
            for items, batch, logs in scored_in_order(model, texts)
        )
        return _summed(parts, progress)


def perplexity_of(probabilities: Array) -> float:
    """Return the perplexity of some tokens, given the probability of each."""
    no_oovs = np.zeros(len(probabilities), bool)
    return PerplexityTotals.of(log10s(probabilities), no_oovs).result().perplexity


def require_perplexity(model: LanguageModel) -> None:
    """Raise `ModelError` for a model whose scores don't sum to 1, and so give no perplexity."""
    if not model.normalised:
        raise ModelError(
            f"{model.smoothing} gives scores, not probabilities, so it has no perplexity; "
            f"rank with score, or choose another {option('smoothing')}"
        )


def _summed(parts: Iterable[PerplexityTotals], progress: ProgressCallback | None) -> Perplexity:
    """Add up the totals of a text's parts, reporting progress, and return the perplexity."""
    totals, meter = PerplexityTotals(), ProgressMeter(progress, "scoring", None, "tokens")
    for part in parts:
        totals += part
        meter.advance(part.tokens)
    require_text(totals.tokens)
    return totals.result()


def _blocks(pieces: Iterable[str], size: int) -> Iterator[tuple[str, str]]:
    """Cut text into blocks of about `size` characters, and yield each as (lead, block).

    A block ends at a line end if it can, and the next one's lead is then empty. Otherwise the lead
    is the last words before the cut, which give the block its context and are not scored again.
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
    """Return enough of the last words of a text to be the context of any n-gram."""
    earlier = text.rsplit(None, _LEAD_RUNS)
    return text[len(earlier[0]) :] if len(earlier) > _LEAD_RUNS else text
