"""Adapting any model to the document that it is reading, with a cache of recent n-grams.

`smoothing/cache.py` has the formula. The model itself knows nothing of the cache: its
probabilities are adjusted after it has given them.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb.files.corpus import Item, Texts, growing_batches, sentences_of, texts_in
from ngramdb.files.records import Record
from ngramdb.lm.encoding import Batch, warn_of_mismatch
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.smoothing.cache import (
    CACHE_ORDER,
    CacheParameters,
    Weights,
    cached_weights,
    next_weights,
    with_cache,
)
from ngramdb.text.symbols import NO_ID, START, START_ID, STOP, STOP_ID
from ngramdb.text.tokenizer import Text, Tokenizer
from ngramdb.text.windows import windows

ADAPTING_BATCH_CHARS = 1_000_000  # the cache's arrays take more memory than a model's own


class DocumentScorer:
    """Adjusts the scores of running text by what each document has held so far.

    It follows a document from one batch to the next, so it must get an input's batches in order.
    """

    def __init__(self, parameters: CacheParameters) -> None:
        self._parameters = parameters
        self._documents_begun = 0
        self._earlier: Array = np.empty((2, 0), np.int32)  # the last ids read, and their documents

    def document_numbers(self, items: Sequence[Item], batch: Batch) -> Array:
        """Return the number of each token's document. Call it once for each batch."""
        begins = [not (isinstance(item, Record) and item.continues) for item in items]
        numbers = self._documents_begun + np.cumsum(begins, dtype=np.int32)
        self._documents_begun += sum(begins)
        return np.repeat(numbers, batch.sizes)

    def adapted(self, items: Sequence[Item], batch: Batch, logs: Array, bos: bool) -> Array:
        """Return a batch's adapted log10 probabilities, given the model's own in `logs`."""
        numbers = self.document_numbers(items, batch)
        if not len(logs):
            return logs
        ids, numbers = read = np.hstack([self._earlier, [batch.ids, numbers]], dtype=np.int32)
        self._earlier = read[:, -self._parameters.memory :]
        weights = text_weights(ids, numbers, bos, self._parameters.half_life)
        weights = [(ngram[-len(logs) :], context[-len(logs) :]) for ngram, context in weights]
        return log10s(with_cache(10 ** logs.astype(float), weights, self._parameters.alphas))


class NextTokenCache:
    """What the cache does to the token that comes after a context, which is read as a document.

    A token's adapted probability is a fixed share of the model's own, plus what the cache gives it.
    """

    def __init__(self, model: LanguageModel, context: Text, parameters: CacheParameters) -> None:
        tokens = _document_tokens(model.tokenizer, context)[-parameters.memory :]
        start = max((place for place, token in enumerate(tokens) if token == START), default=0)
        self.last_sentence = tokens[start:]  # the context to ask the model itself about
        self._ids, weights = next_weights(_context_windows(model, tokens), parameters.half_life)
        self._cached = with_cache(np.zeros(len(self._ids)), weights, parameters.alphas)
        self._model_share = with_cache(np.ones(len(self._ids)), weights, parameters.alphas)[-1]

    def adapted(self, ids: Array, probabilities: Array) -> Array:
        """Return the adapted probabilities of some tokens, given the model's own."""
        places = self._ids.searchsorted(ids)
        cached = self._cached[places] * (self._ids[places] == ids)
        return np.asarray(self._model_share * probabilities + cached)

    def candidates(self, ids: Array, bound: float, width: int) -> tuple[Array, float]:
        """Add the cache's best tokens to a model's `candidates`, and adapt the bound to match."""
        ranked = np.argsort(-self._cached[:-1])
        others = self._cached[ranked[width:]].max(initial=0)
        return np.append(ids, self._ids[ranked[:width]]), self._model_share * bound + others


def scored_in_order(
    model: LanguageModel, texts: Texts
) -> Iterator[tuple[list[Item], Batch, Array]]:
    """Yield documents in batches, with their tokens and the model's own log10 probabilities."""
    for items in growing_batches(sentences_of(texts), min(model.batch_chars, ADAPTING_BATCH_CHARS)):
        batch = Batch.of(model, texts_in(items))
        warn_of_mismatch(model, batch.text, batch.ids)
        yield items, batch, model.log10_probabilities(batch.ids)


def text_weights(ids: Array, documents: Array, bos: bool, half_life: float) -> Weights:
    """Return the cache's weights for each token of running text, given each token's document."""
    return cached_weights(_windows(ids, bos), documents, half_life)


def _document_tokens(tokenizer: Tokenizer, context: Text) -> list[str]:
    """Return a context's tokens, with one `<s>` wherever a line or a sentence ends."""
    lines: Sequence[Text] = context.split("\n") if isinstance(context, str) else [context]
    tokens: list[str] = []
    for number, line in enumerate(lines):
        for token in ([START] if number else []) + tokenizer.tokens(line):
            if token not in (START, STOP):
                tokens.append(token)
            elif tokens[-1:] != [START]:
                tokens.append(START)
    return tokens


def _context_windows(model: LanguageModel, tokens: list[str]) -> Array:
    """Return the cache's window for each of a document's tokens, and one for the token to come."""
    ids = np.array(model.vocabulary.encode_few(tokens), np.int32)
    ids[ids == START_ID] = STOP_ID
    opens_sentence = tokens[:1] == [START]
    seen = _windows(np.concatenate([ids[int(opens_sentence) :], [NO_ID]]), bos=True)
    if not opens_sentence:
        for place in range(min(CACHE_ORDER - 1, seen.shape[1])):
            seen[-2 - place, place] = NO_ID
    return seen


def _windows(ids: Array, bos: bool) -> Array:
    return windows(np.append(np.full(CACHE_ORDER - 1, STOP_ID), np.abs(ids)), CACHE_ORDER, bos)
