"""The one idea of a language model. Queries see nothing else.

A model is asked about windows: a matrix of token ids with a column for each query. A column
holds the context and then the token to predict, padded on the left with NO_ID where the context
is short. It may have fewer rows than the model's order, but never more.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb.counting.windows import all_windows
from ngramdb.results import log10
from ngramdb.tokens.symbols import START_ID, STOP, UNKNOWN, UNKNOWN_ID
from ngramdb.tokens.tokenizer import Text, Tokenizer
from ngramdb.tokens.vocabulary import Vocabulary

Derived = TypeVar("Derived")
Ngram = tuple[int, ...]  # token ids, without padding
ModelState = tuple[Any, ...]  # what a model remembers of the words so far; () is no context
Step = tuple[float, int, bool, ModelState]  # log10 probability, matched length, OOV, next state

_CACHED_PROBABILITIES = 4_000_000


class LanguageModel(ABC):
    """Only `probabilities` must be written. The other methods are there to be made faster."""

    order: int
    tokenizer: Tokenizer
    vocabulary: Vocabulary

    smoothing = "its own"  # what to call the way in which it was estimated
    normalised = True  # each context sums to 1, so that it has a perplexity
    backs_off = False  # context beyond the longest n-gram that it holds makes no difference
    batch_chars = 2_400_000  # how much text it is best given at a time
    memory = 0  # how many tokens of a document it remembers, if it adapts

    @abstractmethod
    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        """Each window's probability, and the length of the longest n-gram held that ends it."""

    def probability(self, ngram: Ngram) -> tuple[float, int]:
        """The same for one n-gram."""
        probabilities, matched = self.probabilities(np.array(ngram, np.int32)[:, None])
        return float(probabilities[0]), int(matched[0])

    def distribution(self, context: Ngram) -> Array:
        """The probability of each of `vocabulary.ids` after a context. Callers only read it."""
        return self.probabilities(after(context, self.vocabulary.ids))[0]

    def candidates(self, context: Ngram, width: int) -> tuple[Array, float]:
        """About `width` likely next tokens, and the most that any other token can get."""
        probabilities = self.distribution(context)
        if width >= len(probabilities):
            return self.vocabulary.ids, 0.0
        ranked = np.argpartition(-probabilities, width)
        return self.vocabulary.ids.take(ranked[:width]), float(probabilities[ranked[width]])

    def encode_text(self, text: str, mid_sentence: bool = False) -> tuple[Array, Array]:
        """`Tokenizer.encode`, with the model's ids in place of a chunk."""
        chunk, line_ends = self.tokenizer.encode(text, mid_sentence)
        return self.vocabulary.encode(chunk.tokens).take(chunk.indices), line_ends

    def log10_probabilities(self, ids: Array, bos: bool = True) -> Array:
        """The score of each token of running text, whose sentences end in `</s>`."""
        parts = [self.probabilities(part)[0] for part, _ in all_windows([ids], self.order, bos)]
        return log10s(np.concatenate([np.empty(0), *parts]))

    def adapt(self, probabilities: Array, ids: Array, documents: Array, bos: bool) -> Array:
        """The probabilities of the last tokens of running text, given what came before them.

        `documents` numbers the document of each of `ids`. Only a model with a `memory` cares.
        """
        return probabilities

    def read(self, context: Text) -> tuple["LanguageModel", list[str]]:
        """The model for the token after a context, and the tokens to ask it about."""
        return self, self.tokenizer.tokens(context)

    def advance(self, state: ModelState, word: str) -> Step:
        """Score one word for a decoder."""
        words = (*state, self.tokenizer.spell(word))
        ids = self.vocabulary.encode_few(words)
        probability, matched = self.probability(ids)
        oov, relevant = ids[-1] == UNKNOWN_ID, matched if self.backs_off else self.order
        if oov:
            words = (*state, UNKNOWN)
        score = log10(probability) if ids[-1] != START_ID else -math.inf
        return (
            score,
            matched,
            oov,
            () if word == STOP else last(words, min(relevant, self.order - 1)),
        )

    def derived(self, build: Callable[["LanguageModel"], Derived]) -> Derived:
        """Something that is built from this model once, and lasts as long as it does."""
        if build not in self._derived:
            self._derived[build] = build(self)
        return cast(Derived, self._derived[build])

    @cached_property
    def _derived(self) -> dict[object, object]:
        return {}

    def context_of(self, tokens: Sequence[str]) -> Ngram:
        """The ids of as many of the last tokens as can matter to the next."""
        return self.vocabulary.encode_few(last(tokens, self.order - 1))


def after(context: Ngram, ids: Array) -> Array:
    """The windows in which each of some tokens follows one context."""
    windows = np.empty((len(context) + 1, len(ids)), np.int32)
    windows[:-1], windows[-1] = np.array(context, np.int32)[:, None], ids
    return windows


Tokens = TypeVar("Tokens", bound=Sequence[Any])


def last(tokens: Tokens, n: int) -> Tokens:
    """`tokens[-n:]`, but empty for an n of 0."""
    return cast(Tokens, tokens[max(len(tokens) - n, 0) :])


def distributions_to_keep(vocabulary: Vocabulary) -> int:
    """How many whole distributions a model may cache."""
    return _CACHED_PROBABILITIES // max(len(vocabulary), 500)
