"""Any model, made to learn from the document that it is reading."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.windows import windows
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.protocol import LanguageModel, Ngram
from ngramdb.smoothing.cache import (
    CACHE_ORDER,
    CacheParameters,
    Weights,
    cached_weights,
    interpolated,
    next_weights,
)
from ngramdb.tokens.symbols import NO_ID, START, START_ID, STOP, STOP_ID
from ngramdb.tokens.tokenizer import Text


class AdaptedModel(LanguageModel):
    """With nothing read yet, it is the model that it wraps."""

    def __init__(self, base: LanguageModel, parameters: CacheParameters) -> None:
        self.base, self.parameters, self.memory = base, parameters, parameters.memory
        self.order, self.tokenizer, self.vocabulary = base.order, base.tokenizer, base.vocabulary
        self.smoothing, self.normalised = base.smoothing, base.normalised
        self.batch_chars = min(base.batch_chars, 1_000_000)

    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        return self.base.probabilities(windows)

    def encode_text(self, text: str, mid_sentence: bool = False) -> tuple[Array, Array]:
        return self.base.encode_text(text, mid_sentence)

    def log10_probabilities(self, ids: Array, bos: bool = True) -> Array:
        return self.base.log10_probabilities(ids, bos)

    def adapt(self, probabilities: Array, ids: Array, documents: Array, bos: bool) -> Array:
        weights = self.weights(ids, documents, bos, len(probabilities))
        return interpolated(probabilities, weights, self.parameters.alphas)

    def weights(self, ids: Array, documents: Array, bos: bool, wanted: int) -> Weights:
        """The cache's weights for the last tokens of running text."""
        weights = cached_weights(_windows(ids, bos), documents, self.parameters.half_life)
        return [(ngram[-wanted:], context[-wanted:]) for ngram, context in weights]

    def read(self, context: Text) -> tuple[LanguageModel, list[str]]:
        tokens = self._document(context)
        ids = np.array(self.vocabulary.encode_few(tokens), np.int32)
        ids[ids == START_ID] = STOP_ID
        opens_sentence = tokens[:1] == [START]
        # One more window holds the context of the token to come.
        seen = _windows(np.append(ids[int(opens_sentence) :], NO_ID), bos=True)
        if not opens_sentence:
            for place in range(min(CACHE_ORDER - 1, seen.shape[1])):
                seen[-2 - place, place] = NO_ID
        start = max((place for place, token in enumerate(tokens) if token == START), default=0)
        return _AfterContext(self.base, seen, self.parameters), tokens[start:]

    def _document(self, context: Text) -> list[str]:
        """The last tokens of a context, with one `<s>` wherever a line or a sentence ends."""
        lines: Sequence[Text] = context.split("\n") if isinstance(context, str) else [context]
        tokens: list[str] = []
        for number, line in enumerate(lines):
            for token in ([START] if number else []) + self.tokenizer.tokens(line):
                if token not in (START, STOP):
                    tokens.append(token)
                elif tokens[-1:] != [START]:
                    tokens.append(START)
        return tokens[-self.memory :]


class _AfterContext(LanguageModel):
    """The adapted model at one place in a document: a share of the base, and the cache's tokens."""

    def __init__(self, base: LanguageModel, seen: Array, parameters: CacheParameters) -> None:
        self.order, self.tokenizer, self.vocabulary = base.order, base.tokenizer, base.vocabulary
        self._base = base
        self._ids, weights = next_weights(seen, parameters.half_life)
        # The result is linear in the base's probability.
        self._cached = interpolated(np.zeros(len(self._ids)), weights, parameters.alphas)
        self._share = interpolated(np.ones(len(self._ids)), weights, parameters.alphas)[-1]

    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        probabilities, matched = self._base.probabilities(windows)
        places = self._ids.searchsorted(windows[-1])
        cached = self._cached[places] * (self._ids[places] == windows[-1])
        return self._share * probabilities + cached, matched

    def candidates(self, context: Ngram, width: int) -> tuple[Array, float]:
        ids, bound = self._base.candidates(context, width)
        ranked = np.argsort(-self._cached[:-1])
        others = self._cached[ranked[width:]].max(initial=0)
        return np.append(ids, self._ids[ranked[:width]]), self._share * bound + others


class AdaptedHandle(ModelHandle):
    """Another handle's model, with the cache's tuned or default parameters."""

    def __init__(self, base: ModelHandle) -> None:
        self._base = base

    def current(self) -> AbstractContextManager[LanguageModel]:
        return self._adapted(self._base.current())

    def for_running_text(self) -> AbstractContextManager[LanguageModel]:
        return self._adapted(self._base.for_running_text())

    @contextmanager
    def _adapted(self, base: AbstractContextManager[LanguageModel]) -> Iterator[LanguageModel]:
        parameters = self._base.cache_parameters()
        with base as model:
            yield AdaptedModel(model, parameters)


def _windows(ids: Array, bos: bool) -> Array:
    return windows(np.append(np.full(CACHE_ORDER - 1, STOP_ID), np.abs(ids)), CACHE_ORDER, bos)
