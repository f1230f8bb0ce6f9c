"""The one idea of a language model. Queries see nothing else.

A model is asked about windows: a matrix of token ids with a column for each query. A column
holds the context and then the token to predict, padded on the left with NO_ID where the context
is short. It may have fewer rows than the model's order, but never more.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.lm.vocabulary import Vocabulary
from ngramdb.tokens.tokenizer import Tokenizer

Ngram = tuple[int, ...]  # token ids, without padding


class LanguageModel(ABC):
    """Only `probabilities` must be written. The other methods are there to be made faster."""

    order: int
    tokenizer: Tokenizer
    vocabulary: Vocabulary

    smoothing = "its own"  # what to call the way in which it was estimated
    normalised = True  # each context sums to 1, so that it has a perplexity
    backs_off = False  # context beyond the longest n-gram that it holds makes no difference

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
