"""A weighted sum of models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ngramdb._util.arrays import Array, IdCache
from ngramdb.errors import require
from ngramdb.lm.protocol import LanguageModel, Layer, last
from ngramdb.modelfiles.finishing import Ingredient, Listed
from ngramdb.results import Term
from ngramdb.text.symbols import STOP_ID, UNKNOWN_ID
from ngramdb.text.vocabulary import Vocabulary
from ngramdb.text.windows import Ngram


class Mixture(LanguageModel):
    """A weighted sum of models, each of which is queried at its own order.

    `vocabulary` is the union of the models' vocabularies.
    """

    def __init__(
        self, models: Sequence[LanguageModel], weights: Sequence[float], vocabulary: Vocabulary
    ) -> None:
        require(
            all(model.tokenizer == models[0].tokenizer for model in models),
            "the models of a mixture must read text with the same tokenizer",
        )
        self.parts = [
            (model if model.vocabulary is vocabulary else OverUnionVocabulary(model, vocabulary), w)
            for model, w in zip(models, weights, strict=True)
        ]
        self.vocabulary, self.tokenizer = vocabulary, models[0].tokenizer
        self.order = max(model.order for model in models)
        self.smoothing = " and ".join(dict.fromkeys(model.smoothing for model in models))
        self.normalised = all(model.normalised for model in models)
        self.can_shorten_state = all(model.can_shorten_state for model in models)
        self.fixed_vocab = any(model.fixed_vocab for model in models)
        self.vocab_size_override = max(model.vocab_size_override or 0 for model in models) or None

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

    def probabilities_after(self, context: Ngram, ids: Array) -> Array:
        mixed = np.zeros(len(ids))
        for model, weight in self.parts:
            mixed += weight * model.probabilities_after(last(context, model.order - 1), ids)
        return mixed

    def candidates(self, context: Ngram, width: int) -> tuple[Array, float]:
        found, mixed_bound = [], 0.0
        for model, weight in self.parts:
            ids, bound = model.candidates(last(context, model.order - 1), width)
            found.append(ids)
            mixed_bound += weight * bound
        return np.concatenate(found), mixed_bound

    def layers(self, context: Ngram) -> list[Layer]:
        return [
            layer._replace(scale=weight * layer.scale)
            for model, weight in self.parts
            for layer in model.layers(last(context, model.order - 1))
        ]

    def terms(self, ngram: Ngram, tokens: Sequence[str], scale: float) -> list[Term]:
        return [
            term
            for model, weight in self.parts
            for term in model.terms(ngram[-model.order :], tokens, scale * weight)
        ]

    def ingredients(self) -> list[Ingredient]:
        return [
            replace(each, weight=weight * each.weight)
            for model, weight in self.parts
            for each in model.ingredients()
        ]

    def parts_by_weight(self) -> list[LanguageModel]:
        ranked = sorted(self.parts, key=lambda part: -part[1])
        return [each for model, _ in ranked for each in model.parts_by_weight()]

    def _ends_context(self, id: int) -> bool:
        return all(model._ends_context(id) for model, _ in self.parts)

    def _distribution(self, context: Ngram) -> Array:
        mixed = np.zeros(len(self.vocabulary))
        for model, weight in self.parts:
            mixed += weight * model.distribution(last(context, model.order - 1))
        return mixed


class OverUnionVocabulary(LanguageModel):
    """One part of a mixture, extended to the words that only the other parts know.

    The probability of `<unk>` is shared equally among `<unk>` and those words, so every context
    still sums to 1. In a context, they are read as `<unk>`.
    """

    def __init__(self, model: LanguageModel, vocabulary: Vocabulary) -> None:
        self._model, self.vocabulary = model, vocabulary
        self.order, self.tokenizer, self.smoothing = model.order, model.tokenizer, model.smoothing
        self.normalised, self.can_shorten_state = model.normalised, model.can_shorten_state
        self._unknown_share = 1 / (1 + len(vocabulary) - len(model.vocabulary))
        self._own_ids = IdCache(self._look_up_own_ids)

    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        own = self._own_ids(windows).astype(np.int32)
        probabilities, matched = self._model.probabilities(own)
        return probabilities * np.where(own[-1] == UNKNOWN_ID, self._unknown_share, 1), matched

    def _distribution(self, context: Ngram) -> Array:
        own = self._own_ids(self.vocabulary.ids)
        places = self._model.vocabulary.places.take(own)
        probabilities = self._model.distribution(self._own_ngram(context)).take(places)
        return probabilities * np.where(own == UNKNOWN_ID, self._unknown_share, 1)

    def candidates(self, context: Ngram, width: int) -> tuple[Array, float]:
        own = self._own_ngram(context)
        ids, bound = self._model.candidates(own, width)
        added = self._model.probability((*own, UNKNOWN_ID))[0] * self._unknown_share
        return self.vocabulary.encode(self._model.vocabulary.decode(ids)), max(bound, added)

    def layers(self, context: Ngram) -> list[Layer]:
        layers = self._model.layers(self._own_ngram(context))
        return [layer._replace(read=partial(self._over_union, layer)) for layer in layers]

    def _over_union(self, layer: Layer) -> tuple[Array, Array]:
        """Read one of the model's layers, under the union's ids and with `<unk>` shared out."""
        (ids, weights), (union_ids, unknown) = layer.read(), self._union_ids
        is_word = ids != UNKNOWN_ID
        shares = np.repeat(weights[~is_word] * self._unknown_share, len(unknown))
        ids = np.append(union_ids.take(ids[is_word]), unknown[: len(shares)])
        return ids, np.append(weights[is_word], shares)

    @cached_property
    def _union_ids(self) -> tuple[Array, Array]:
        """Return the union's id for each of the model's, and the ids that it reads as `<unk>`."""
        own = self._own_ids(ids := self.vocabulary.ids)
        union_ids = np.zeros(own.max() + 1, ids.dtype)
        union_ids[own] = ids
        return union_ids, ids[own == UNKNOWN_ID]

    def terms(self, ngram: Ngram, tokens: Sequence[str], scale: float) -> list[Term]:
        own = self._own_ngram(ngram)
        share = self._unknown_share if own[-1] == UNKNOWN_ID else 1
        return self._model.terms(own, tokens, scale * share)

    def ingredients(self) -> list[Ingredient]:
        (own,) = self._model.ingredients()
        assert isinstance(own, Listed)  # a store builds its counted models over the union already
        return [replace(own, over_union=self.probabilities)]

    def parts_by_weight(self) -> list[LanguageModel]:
        return [self._model]

    def _ends_context(self, id: int) -> bool:
        return self._model._ends_context(id)

    def _own_ngram(self, ngram: Ngram) -> Ngram:
        return tuple(self._own_ids(np.array(ngram, np.int32)).tolist())

    def _look_up_own_ids(self, ids: Array) -> Array:
        """Return the model's own id for each id of the union. Reserved ids are the same in both."""
        own, is_word = ids.copy(), ids > STOP_ID
        own[is_word] = np.abs(self._model.vocabulary.encode(self.vocabulary.decode(ids[is_word])))
        return own
