"""A finished model: n-grams with their probabilities and back-off weights."""

from abc import abstractmethod
from functools import lru_cache

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.lm.protocol import LanguageModel, Ngram, after, distributions_to_keep
from ngramdb.tokens.symbols import NO_ID
from ngramdb.tokens.tokenizer import Tokenizer
from ngramdb.tokens.vocabulary import Vocabulary


class BackoffModel(LanguageModel):
    """An absent n-gram gets its context's weight times the shorter n-gram's probability."""

    smoothing = "back-off"
    name = "the file"

    def __init__(self, order: int, tokenizer: Tokenizer, vocabulary: Vocabulary) -> None:
        self.order, self.tokenizer, self.vocabulary = order, tokenizer, vocabulary
        distributions = max(distributions_to_keep(vocabulary), 2 * order)
        self._distributions = lru_cache(distributions)(self._distribution)

    @abstractmethod
    def entries(self, ngrams: Array) -> tuple[Array, Array, Array]:
        """Whether each n-gram is listed, and its log10 probability and back-off, or else zeros."""

    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        logs, matched = np.zeros(windows.shape[1]), np.ones(windows.shape[1], np.int8)
        for n in range(1, len(windows) + 1):
            places = np.flatnonzero(windows[-n] != NO_ID)
            ngrams = windows[-n:].take(places, axis=1)
            listed, probs, _ = self.entries(ngrams)
            if n > 1:
                logs[places[~listed]] += self.entries(ngrams[:-1, ~listed])[2]
            logs[places[listed]], matched[places[listed]] = probs[listed], n
        return 10**logs, matched

    def distribution(self, context: Ngram) -> Array:
        return self._distributions(context)

    def followers(self, context: Ngram) -> tuple[Array, Array]:
        """The ids of the tokens that are listed after a context, and their log10 probabilities."""
        listed, probs, _ = self.entries(after(context, self.vocabulary.ids))
        return self.vocabulary.ids[listed], probs[listed]

    def _distribution(self, context: Ngram) -> Array:
        result = np.zeros(len(self.vocabulary))
        if context:
            _, _, (backoff,) = self.entries(np.array(context, np.int32)[:, None])
            result += self.distribution(context[1:]) * 10**backoff
        ids, probs = self.followers(context)
        result[self.vocabulary.places.take(ids)] = 10**probs
        return result
