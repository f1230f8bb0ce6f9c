"""Probabilities of token ids, from one snapshot: lookups and estimators put together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ngramdb.arrays import Array, distinct, group_starts, slices
from ngramdb.errors import ModelError
from ngramdb.smoothing.counts import Figures, Level
from ngramdb.smoothing.estimator import Estimator
from ngramdb.smoothing.registry import estimator_named
from ngramdb.storage.lookup import Followers, Lookup, ModelRow
from ngramdb.symbols import NO_ID, START_ID, STOP_ID, UNKNOWN_ID
from ngramdb.tasks.choice import Choice

Helper = TypeVar("Helper")

OOV = -UNKNOWN_ID  # marks a word outside the vocabulary; its absolute value is how it is read

_CACHED_SCORERS = 16
_CACHED_ITEMS = 100_000
_FOLLOWERS_AT_ONCE = 200_000
_WORTH_CACHING = 16  # followers of a context


@dataclass(frozen=True, slots=True)
class Component:
    """One model of a mixture, or one class."""

    model: ModelRow
    weight: float
    estimator: Estimator
    context_weights: dict[tuple[int, ...], Array] = field(default_factory=dict)


class Scorer:
    """Lives in its lookup's cache, so it is dropped when the store changes."""

    def __init__(self, lookup: Lookup, choice: Choice) -> None:
        self.lookup = lookup
        self.tokenizer = lookup.tokenizer
        models, self.order = choice.resolve(lookup)
        for model, _ in models:
            if not model.tokens:
                raise ModelError(f"the model {model.name!r} is empty; ingest some text into it")
        self.model_ids = [model.id for model, _ in models]
        self.vocab_size = choice.vocab_size or lookup.vocab_size(self.model_ids)
        self.kind = estimator_named(choice.smoothing)
        self.components = [
            Component(model, weight, self._estimator(model, choice)) for model, weight in models
        ]
        self._pooled_tokens = sum(model.tokens for model, _ in models) if choice.classes else 0
        self._token_ids: dict[str, int] = {}
        self._helpers: dict[object, Any] = {}

    @classmethod
    def of(cls, lookup: Lookup, choice: Choice) -> "Scorer":
        scorer: Scorer | None = lookup.cache.get(choice)
        if scorer is None:
            if sum(isinstance(key, Choice) for key in list(lookup.cache)) > _CACHED_SCORERS:
                lookup.cache.clear()
            scorer = lookup.cache[choice] = cls(lookup, choice)
        return scorer

    def helper(self, kind: Callable[["Scorer"], Helper]) -> Helper:
        """An object that is built once for this scorer, so that its caches last as long."""
        if kind not in self._helpers:
            self._helpers[kind] = kind(self)
        helper: Helper = self._helpers[kind]
        return helper

    def _estimator(self, model: ModelRow, choice: Choice) -> Estimator:
        parameters = dict(choice.parameters)
        for saved in self.lookup.saved_parameters(model) if self.kind.tunable else ():
            if (saved.smoothing, saved.order) == (choice.smoothing, self.order):
                parameters = parameters or saved.parameters
        tallies = self.lookup.counts_of_counts(model.id)
        return self.kind(self.order, self.vocab_size, tallies, parameters)

    def encode(self, tokens: Sequence[str]) -> Array:
        """The ids of distinct tokens, with OOV for those outside the vocabulary."""
        ids = self.lookup.ids(tokens)
        # The store forgets tokens that no model holds, so all models together hold them all.
        if not self.lookup.settings.fixed_vocab and len(self.model_ids) < len(self.lookup.models):
            ids[(ids > STOP_ID) & (self.lookup.unigrams(self.model_ids, ids) == 0)] = NO_ID
        ids[ids == NO_ID] = OOV
        return ids

    def encode_few(self, tokens: Sequence[str]) -> tuple[int, ...]:
        """The ids that a few tokens are read as, from a cache."""
        known = self._token_ids
        try:
            return tuple([known[token] for token in tokens])
        except KeyError:
            ids = np.abs(self.encode(tokens)).tolist()
            if len(known) > _CACHED_ITEMS:
                known.clear()
            known.update(zip(tokens, ids, strict=True))
            return tuple(ids)

    def context(self, tokens: Sequence[str]) -> tuple[int, ...]:
        return self.encode_few(tokens[max(len(tokens) - self.order + 1, 0) :])

    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        """Each window's probability, and the length of its longest seen n-gram."""
        mixed: Figures = 0.0
        matched = np.ones(windows.shape[1], np.int8)
        base = self.base(windows[-1])
        for component in self.components:
            levels = self.levels(component, windows)
            mixed = mixed + component.weight * component.estimator.probability(levels, base)
            for level in levels[1:]:
                np.maximum(matched, (level.count > 0) * np.int8(level.order), out=matched)
        return mixed, matched

    def probability(self, ngram: tuple[int, ...]) -> tuple[float, int]:
        """The same for one n-gram, without the cost of arrays."""
        mixed, matched = 0.0, 1
        for component in self.components:
            levels = self.levels_of(component, ngram)
            mixed += component.weight * component.estimator.probability(levels, 1 / self.vocab_size)
            for level in levels:
                if level.count and level.order > matched:
                    matched = level.order
        return 0.0 if ngram[-1] == START_ID else float(mixed), matched

    def base(self, ids: Array) -> Figures:
        """What lies below the unigram."""
        if not self._pooled_tokens:
            return 1 / self.vocab_size
        (tokens,), inverse = distinct(ids[None])
        counts = self.lookup.unigrams(self.model_ids, tokens).take(inverse)
        return (counts + 1) / (self._pooled_tokens + self.vocab_size)

    def levels(self, component: Component, windows: Array) -> list[Level]:
        levels = self.lookup.levels(component.model.id, windows, component.estimator.raw_from)
        for level in levels if self.kind.weighs_contexts else ():
            seen = np.flatnonzero(level.total)
            contexts, inverse = distinct(windows[-level.order : -1].take(seen, axis=1))
            followers = np.zeros(contexts.shape[1], np.int64)
            followers[inverse] = level.followers.take(seen)
            level.weights = np.zeros((2, windows.shape[1]))
            level.weights[:, seen] = self._weights(component, contexts, followers)[:, inverse]
        return levels

    def levels_of(self, component: Component, ngram: tuple[int, ...]) -> list[Level]:
        levels = self.lookup.levels_of(component.model.id, ngram, component.estimator.raw_from)
        for level in levels if self.kind.weighs_contexts else ():
            context = np.array(ngram[-level.order : -1], np.int32)[:, None]
            weights = self._weights(component, context, np.array([level.followers]))
            level.weights = weights[:, 0].tolist()
        return levels

    def continuations(
        self, component: Component, contexts: Array, followers: Array, adjusted: bool
    ) -> Iterator[tuple[Followers, Array]]:
        """The seen followers of contexts that have so many, and their n-grams, in bounded parts."""
        for part in slices(followers, _FOLLOWERS_AT_ONCE):
            found = self.lookup.followers(component.model.id, contexts[:, part], adjusted)
            places = found.places + part.start
            ngrams = np.vstack([contexts.take(places, axis=1), found.ids.astype(np.int32)])
            yield Followers(places, found.ids, found.counts), ngrams

    def probabilities_of(self, component: Component, ngrams: Array, lower: bool = False) -> Array:
        """One component's probabilities; with `lower`, those of the order below."""
        levels = self.levels(component, ngrams[lower:]) if len(ngrams) > lower else []
        probabilities = component.estimator.probability(levels, self.base(ngrams[-1]))
        return np.zeros(ngrams.shape[1]) + probabilities  # type: ignore[no-any-return]

    def _weights(self, component: Component, contexts: Array, followers: Array) -> Array:
        """Katz's weights, which take a pass over each context's followers."""
        cache, n = component.context_weights, len(contexts) + 1
        weights = np.zeros((2, len(followers)))
        pending = followers > 0
        large = np.flatnonzero(followers >= _WORTH_CACHING)
        keys = list(map(tuple, contexts.take(large, axis=1).T.tolist()))
        for place, key in zip(large.tolist(), keys, strict=True):
            if (cached := cache.get(key)) is not None:
                weights[:, place], pending[place] = cached, False
        asked = np.flatnonzero(pending)
        adjusted = n < component.estimator.raw_from
        parts = self.continuations(component, contexts[:, asked], followers[asked], adjusted)
        for found, ngrams in parts:
            starts = group_starts(found.places[None])
            lower = self.probabilities_of(component, ngrams, lower=True)
            weights[:, asked[found.places[starts]]] = component.estimator.weigh_contexts(
                n, found.counts, lower, starts
            )
        if len(cache) > _CACHED_ITEMS:
            cache.clear()
        cache.update(zip(keys, weights.T[large], strict=True))
        return weights
