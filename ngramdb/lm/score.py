"""Scoring texts: a result for each of a batch, or the perplexity of a whole corpus."""

import math
import operator
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import chain, pairwise, repeat
from typing import Any, TypeVar

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.spool import Extent, Spool
from ngramdb._util.threads import batches, overlapped
from ngramdb.errors import ModelError, StoreError, option
from ngramdb.files.corpus import Item, Texts, estimated_tokens, running_text, texts_in
from ngramdb.lm.adapting import DocumentScorer, scored_in_order
from ngramdb.lm.encoding import Batch, batch_chars, require_text, warn_of_mismatch
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.unreadable import are_unreadable
from ngramdb.results import Perplexity, ProgressCallback, Score, TokenScore
from ngramdb.settings import MAX_ORDER, Resources
from ngramdb.text.symbols import STOP_ID
from ngramdb.text.tokenizer import Text
from ngramdb.text.vocabulary import OOV
from ngramdb.text.windows import all_windows

_LEAD_RUNS = 4 * MAX_ORDER  # enough for a context, though some runs may give no token
_READ_AHEAD_BYTES, _BYTES_PER_TOKEN = 256 << 20, 5
_FIELDS = [each.name for each in fields(Score)]

Result = TypeVar("Result", Score, TokenScore)


class Scores(Sequence[Score]):
    """The scores of a batch, as a list for each field. A `Score` is made only on demand.

    For filters, the `columns` also say which texts are `unreadable`, if that was asked.
    """

    def __init__(self, texts: list[str], **figures: list[Any]) -> None:
        missing = [None] * len(texts)
        self.columns = {name: figures.get(name, missing) for name in (*_FIELDS, "unreadable")}
        self.columns["text"] = texts

    def __len__(self) -> int:
        return len(self.columns["text"])

    def __getitem__(self, place: int) -> Score:  # type: ignore[override]  # no slices
        return Score(*[self.columns[name][place] for name in _FIELDS])

    def __iter__(self) -> Iterator[Score]:
        return iter(_from_columns(Score, len(self), map(self.columns.__getitem__, _FIELDS)))


def score_batch(
    model: LanguageModel,
    items: Sequence[Item],
    bos: bool = True,
    eos: bool = True,
    per_token: bool = False,
    adapter: DocumentScorer | None = None,
    max_unknown: float | None = None,
) -> Scores:
    """Return the score of each text. If `adapter` is given, the scores adapt to each document."""
    texts = texts_in(items)
    batch = Batch.of(model, texts, with_tokens=per_token)
    warn_of_mismatch(model, batch.text, batch.ids)
    shown = [text if isinstance(text, str) else " ".join(map(str, text)) for text in texts]
    if per_token and len(batch.ids):
        found = [model.probabilities(w) for w, _ in all_windows([batch.ids], model.order, bos)]
        probabilities, matched = map(np.concatenate, zip(*found, strict=True))
        logs = log10s(probabilities)
    else:
        logs = model.log10_probabilities(batch.ids, bos)
    if adapter:  # even for blank texts, since one of them may begin a document
        logs = adapter.adapted(items, batch, logs, bos)
        probabilities = 10**logs
    if not len(batch.ids):
        return Scores(shown)
    oov, tokens = batch.ids == OOV, batch.sizes
    scored: Array | slice = slice(None)
    if not eos:
        scored = batch.ids != STOP_ID
        logs, tokens = np.where(scored, logs, 0), batch.counts(scored)
    totals, known = batch.sums(logs), batch.sums(np.where(oov, 0, logs))
    oovs = batch.counts(oov)
    with np.errstate(all="ignore"):
        means = np.array([totals / tokens, known / (tokens - oovs)])
        perplexities = (10**-means).astype(object)
    perplexities[np.isnan(means) | (not model.normalised)] = None  # NaN is a mean of no tokens
    figures: dict[str, list[Any]] = {
        "log10_prob": totals.tolist(),
        "mean_log10_prob": means[0].tolist(),
        "perplexity": perplexities[0].tolist(),
        "perplexity_without_oovs": perplexities[1].tolist(),
        "tokens": tokens.tolist(),
        "oovs": oovs.tolist(),
    }
    if max_unknown is not None:
        figures["unreadable"] = are_unreadable(model, batch, texts, max_unknown).tolist()
    if batch.chunk:  # which it has for `per_token`
        words = np.array(batch.chunk.tokens, object).take(batch.chunk.indices)
        columns = words, probabilities, logs, matched, oov, *batch.places(model.tokenizer, texts)
        ends = np.cumsum(tokens).tolist()
        details = _from_columns(TokenScore, ends[-1], (each[scored].tolist() for each in columns))
        figures["per_token"] = [details[start:stop] for start, stop in pairwise([0, *ends])]
    if model.contrast:
        figures["difference"] = _differences(model.contrast, texts, bos, eos, tokens)
    for blank in (tokens == 0).nonzero()[0].tolist():
        for column in figures.values():
            column[blank] = None
    return Scores(shown, **figures)


def _from_columns(kind: type[Result], size: int, columns: Iterable[list[Any]]) -> list[Result]:
    """Return results with a column's values in each field, far faster than `__init__` would."""
    results: list[Result] = list(map(object.__new__, repeat(kind, size)))
    for field, column in zip(fields(kind), columns, strict=True):
        deque(map(vars(kind)[field.name].__set__, results, column), maxlen=0)
    return results


def _differences(
    models: Sequence[LanguageModel], texts: Sequence[Text], bos: bool, eos: bool, tokens: Array
) -> list[float | None]:
    """Return for each text the first model's mean log10 probability, less the second's.

    This is Moore and Lewis's measure. It is None if both models rule the text out.
    """
    batch = Batch.of(models[0], texts)
    own, other = (model.log10_probabilities(batch.ids, bos) for model in models)
    with np.errstate(all="ignore"):
        means = batch.sums(np.where(eos | (batch.ids != STOP_ID), own - other, 0)) / tokens
    return [None if math.isnan(mean) else mean for mean in means.tolist()]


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
    handle: ModelHandle, texts: Texts, resources: Resources, progress: ProgressCallback | None
) -> Perplexity:
    """Return the perplexity of any amount of text, all of it under one commit of the model."""

    def score(block: tuple[str, str]) -> PerplexityTotals:
        lead, text = block
        with job.open() as model:
            ids, _ = model.vocabulary.encode_text(model.tokenizer, lead + text)
            warn_of_mismatch(model, text, ids)
            done = len(model.vocabulary.encode_text(model.tokenizer, lead)[0]) if lead else 0
            return PerplexityTotals.of(model.log10_probabilities(ids)[done:], ids[done:] == OOV)

    with handle.pinned() as pinned:
        with pinned.peek() as model:
            require_perplexity(model)
        pieces, tokens = running_text(texts, model.tokenizer), estimated_tokens(texts)
        if handle.may_copy and not tokens:
            pieces, tokens = _measured(iter(pieces), resources)
        job = pinned.for_job(tokens, resources)
        with job.peek() as model:
            blocks = _blocks(pieces, batch_chars(model, resources.jobs))
        return _summed(overlapped(score, blocks, resources.jobs), progress)


def adapted_perplexity(
    handle: ModelHandle, texts: Texts, resources: Resources, progress: ProgressCallback | None
) -> Perplexity:
    """Return the perplexity of any amount of text, adapting to each document as it is read."""
    documents = DocumentScorer(handle.adapting_parameters())
    with handle.peek() as model:
        require_perplexity(model)
    with handle.for_job(estimated_tokens(texts), resources).open() as model:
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


def _measured(pieces: Iterator[str], resources: Resources) -> tuple[Iterator[str], int]:
    """Read a stream ahead into a spill file, and return it with the tokens that it has at least.

    That tells at the start whether a copy of the model will pay.
    """
    spool, extents, unspooled = Spool(resources.spill_dir), list[Extent](), []
    for batch in batches(pieces, len, 1 << 16):
        piece = "".join(batch)
        try:
            extents.append(spool.append(piece.encode(errors="surrogatepass")))
        except StoreError:  # the disk is full
            unspooled.append(piece)
        if unspooled or sum(extents[-1]) > _READ_AHEAD_BYTES:
            break
    ahead = (spool.read(*extent).decode(errors="surrogatepass") for extent in extents)
    return chain(ahead, unspooled, pieces), sum(size for _, size in extents) // _BYTES_PER_TOKEN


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
