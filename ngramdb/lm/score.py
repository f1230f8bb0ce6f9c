"""Scoring a batch of texts, with a result for each."""

import math
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cache
from itertools import compress, pairwise, repeat, starmap
from typing import Any, TypeVar, cast

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb.files.corpus import Item, texts_in
from ngramdb.lm.adapting import DocumentScorer
from ngramdb.lm.encoding import Batch, warn_of_mismatch
from ngramdb.lm.protocol import LanguageModel
from ngramdb.results import Score, TokenScore
from ngramdb.text.byte_arrays import fields_between
from ngramdb.text.symbols import STOP_ID, UNKNOWN_ID
from ngramdb.text.tokenizer import Text
from ngramdb.text.vocabulary import OOV
from ngramdb.text.windows import all_windows

_LONG_WORD = 7  # bytes; any number gives a true bound, and this one a close one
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
        return Score(*(self.columns[name][place] for name in _FIELDS))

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
    oov, tokens = batch.ids == OOV, np.diff(batch.bounds)
    scored: Array | slice = slice(None)
    if not eos:
        scored = batch.ids != STOP_ID
        logs, tokens = np.where(scored, logs, 0), batch.sums(scored).astype(int)
    totals, known = batch.sums(logs), batch.sums(np.where(oov, 0, logs))
    oovs = np.diff(np.flatnonzero(oov).searchsorted(batch.bounds))
    with np.errstate(all="ignore"):
        means, known_means = totals / tokens, known / (tokens - oovs)
    figures: dict[str, list[Any]] = {
        "log10_prob": totals.tolist(),
        "mean_log10_prob": means.tolist(),
        "perplexity": _perplexities(model, means),
        "perplexity_without_oovs": _perplexities(model, known_means),
        "tokens": tokens.tolist(),
        "oovs": oovs.tolist(),
    }
    if max_unknown is not None:
        figures["unreadable"] = _unreadable(model, batch, texts, max_unknown).tolist()
    if batch.chunk:  # which it has for `per_token`
        words = np.array(batch.chunk.tokens, object).take(batch.chunk.indices)
        columns = words, probabilities, logs, matched, oov, *batch.places(model.tokenizer, texts)
        ends = np.cumsum(tokens).tolist()
        details = _from_columns(TokenScore, ends[-1], (each[scored].tolist() for each in columns))
        figures["per_token"] = [details[start:stop] for start, stop in pairwise([0, *ends])]
    if model.contrast:
        figures["difference"] = _differences(model.contrast, texts, bos, eos, tokens)
    for blank in np.flatnonzero(tokens == 0).tolist():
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


def _perplexities(model: LanguageModel, means: Array) -> list[float | None]:
    """Return the perplexity for each mean log10 probability.

    It is None where there were no tokens to average, or the model gives no true probabilities.
    """
    with np.errstate(over="ignore"):
        perplexities = (10**-means).astype(object)
    perplexities[np.isnan(means) | (not model.normalised)] = None
    return cast(list[float | None], perplexities.tolist())


def _unreadable(model: LanguageModel, batch: Batch, texts: Sequence[Text], most: float) -> Array:
    """Return whether more than the share `most` of each text's letters is in unknown tokens.

    It goes by letters, since a whole sentence in a strange script may be a single unknown token.
    """
    tokenizer, found = model.tokenizer, np.zeros(len(texts), bool)
    counts = np.diff(np.flatnonzero(_are_unknown(model, batch.ids)).searchsorted(batch.bounds))
    rows = np.flatnonzero(counts).tolist()
    if rows and not tokenizer.reads_whole_lines:
        rows = list(compress(rows, _may_exceed([texts[row] for row in rows], counts[rows], most)))
    if not rows:
        return found
    doubtful = Batch.of(model, [texts[row] for row in rows], with_tokens=True)
    assert doubtful.chunk
    written = np.array([b" ", *map(tokenizer.written, doubtful.chunk.tokens[1:])], object)
    spellings = written.take(doubtful.chunk.indices).tolist()
    are_unknown = _are_unknown(model, doubtful.ids).tolist()
    for row, own in zip(rows, starmap(slice, pairwise(doubtful.bounds.tolist())), strict=True):
        text = given if isinstance(given := texts[row], str) else ""
        found[row] = _unknown_share(spellings[own], are_unknown[own], text) > most
    return found


def _are_unknown(model: LanguageModel, ids: Array) -> Array:
    """Return a mask of the OOVs, and of the tokens that stand for unknown text."""
    mask: Array = np.abs(ids) == UNKNOWN_ID
    if piece := model.tokenizer.unknown_piece:  # which an older store counts like any other
        mask |= ids == model.vocabulary.encode_few([piece])[0]
    return mask


def _may_exceed(texts: list[Text], unknown: Array, most: float) -> Array:
    """Return whether so many `unknown` tokens could hold that share of each text's letters.

    That rules most texts out fast, since no token is longer than the word that it is in.
    """
    lines = [f" {text} ".encode() if isinstance(text, str) else b" ? " for text in texts]
    data, edges = np.frombuffer(b"".join(lines), np.uint8), np.cumsum([0, *map(len, lines)])[:-1]
    starts, lengths = fields_between((data == ord(" ")) | (data == ord("\n")))
    excess = np.add.reduceat(np.maximum(lengths - _LONG_WORD, 0), starts.searchsorted(edges))
    letters = np.add.reduceat((data | 32) - np.uint8(ord("a")) < 26, edges, dtype=np.int32)
    return np.asarray(unknown * _LONG_WORD + excess > most * letters)


def _unknown_share(spellings: list[bytes | None], are_unknown: list[bool], text: str) -> float:
    """Return the share of a text's letters, or else of its characters, that unknown tokens hold.

    A letter that is split into bytes is known only if they all are. A token without a spelling
    stands for what the others leave of the text.
    """
    spelled = b"".join(b"?" if each is None else each for each in spellings).decode(errors="ignore")
    pairs = zip(spellings, are_unknown, strict=True)
    known_bytes = b"".join(b" " if lacks else each or b"" for each, lacks in pairs)
    known = known_bytes.decode(errors="ignore")
    wholes = [spelled, text] if None in spellings else [spelled]
    if total := max(map(_letters, wholes)):
        return (total - _letters(known)) / total
    total = max(1, *map(_characters, wholes))
    return (total - _characters(known)) / total


def _letters(text: str) -> int:
    return sum(map(_is_letter, text))


@cache
def _is_letter(character: str) -> bool:
    """Return whether a character is a letter, or a mark such as the vowel signs of Hindi."""
    return unicodedata.category(character)[0] in "LM"


def _characters(text: str) -> int:
    return sum(map(len, text.split()))
