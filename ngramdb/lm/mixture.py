"""A weighted sum of models."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import require
from ngramdb.lm.protocol import LanguageModel, Ngram, distributions_to_keep, last
from ngramdb.lm.widened import Widened
from ngramdb.tokens.vocabulary import WordList


class Mixture(LanguageModel):
    """Its vocabulary is the union of its models', and each is queried at its own order."""

    def __init__(self, models: Sequence[LanguageModel], weights: Sequence[float]) -> None:
        require(
            all(model.tokenizer == models[0].tokenizer for model in models),
            "the models of a mixture must read text with the same tokenizer",
        )
        self.vocabulary = models[0].vocabulary
        if any(model.vocabulary is not self.vocabulary for model in models):
            words = (model.vocabulary.decode(model.vocabulary.ids) for model in models)
            self.vocabulary = WordList(chain.from_iterable(words))
            models = [Widened(model, self.vocabulary) for model in models]
        self.parts = list(zip(models, weights, strict=True))
        self.order = max(model.order for model in models)
        self.tokenizer = models[0].tokenizer
        self.smoothing = " and ".join(dict.fromkeys(model.smoothing for model in models))
        self.normalised = all(model.normalised for model in models)
        self.backs_off = all(model.backs_off for model in models)
        distributions = distributions_to_keep(self.vocabulary)
        self._distributions = lru_cache(distributions)(self._distribution)

    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        mixed, longest = np.zeros(windows.shape[1]), np.ones(windows.shape[1], np.int8)
        for model, weight in self.parts:
            probabilities, matched = model.probabilities(windows[-model.order :])
            mixed += weight * probabilities
            longest = np.maximum(longest, matched)
        return mixed, longest

    def probability(self, ngram: Ngram) -> tuple[float, int]:
        mixed, longest = 0.0, 1
        for model, weight in self.parts:
            probability, matched = model.probability(ngram[-model.order :])
            mixed += weight * probability
            longest = max(longest, matched)
        return mixed, longest

    def distribution(self, context: Ngram) -> Array:
        return self._distributions(context)

    def candidates(self, context: Ngram, width: int) -> tuple[Array, float]:
        found, mixed_bound = [], 0.0
        for model, weight in self.parts:
            ids, bound = model.candidates(last(context, model.order - 1), width)
            found.append(ids)
            mixed_bound += weight * bound
        return np.concatenate(found), mixed_bound

    def _distribution(self, context: Ngram) -> Array:
        mixed = np.zeros(len(self.vocabulary))
        for model, weight in self.parts:
            mixed += weight * model.distribution(last(context, model.order - 1))
        return mixed


def parts_of(model: LanguageModel) -> list[tuple[LanguageModel, float]]:
    """A mixture's models and weights. Any other model is its own only part."""
    return model.parts if isinstance(model, Mixture) else [(model, 1.0)]
