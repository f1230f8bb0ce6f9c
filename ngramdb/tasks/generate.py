"""Sampling sentences from the smoothed distribution."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ngramdb.arrays import Array
from ngramdb.errors import ModelError, require
from ngramdb.results import Sample
from ngramdb.symbols import START, STOP, STOP_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.tasks.choice import finite_number, whole_number
from ngramdb.tasks.scorer import Scorer
from ngramdb.text.joining import join_tokens
from ngramdb.text.tokenizers import Text

_ATTEMPTS = 1000  # for each novel sentence
_CACHED_PROBABILITIES = 4_000_000


@dataclass(frozen=True, slots=True)
class Sampling:
    """The lengths count the prompt's tokens, and not `</s>`."""

    temperature: float
    top_k: int | None
    top_p: float | None
    min_tokens: int
    max_tokens: int

    def __post_init__(self) -> None:
        finite_number(self.temperature, "temperature")
        whole_number(1 if self.top_k is None else self.top_k, "top_k")
        require(self.top_p is None or 0 < self.top_p <= 1, "--top-p must be above 0, and at most 1")
        whole_number(self.min_tokens, "min_tokens", 0)
        whole_number(self.max_tokens, "max_tokens", max(self.min_tokens, 1))

    def draw(self, probabilities: Array, chance: random.Random) -> int:
        """The place of one token. Ties go to the earlier place."""
        if self.temperature == 0:
            return int(probabilities.argmax())
        weights = probabilities / probabilities.max()
        if self.temperature != 1:
            weights **= 1 / self.temperature
        if self.top_k or self.top_p:
            ranked = np.sort(weights)[::-1][: self.top_k]
            mass = np.cumsum(ranked)
            kept = min(int(mass.searchsorted((self.top_p or 1) * mass[-1])) + 1, len(ranked))
            least = ranked[kept - 1]
            weights[np.flatnonzero(weights == least)[kept - np.sum(weights > least) :]] = 0
            weights[weights < least] = 0
        mass = np.cumsum(weights)
        return int(mass.searchsorted(chance.random() * mass[-1], side="right"))


class Generator:
    """Works on whole distributions, with the vocabulary in text order so that ids never matter."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._ids = scorer.lookup.vocabulary(scorer.model_ids)
        self._places = np.zeros(self._ids.max() + 1, np.int64)
        self._places[self._ids] = np.arange(len(self._ids))
        size = max(_CACHED_PROBABILITIES // max(len(self._ids), 500), 2 * scorer.order)
        self._mixed = lru_cache(size)(self._distribution)
        self._smoothed: Callable[[int, tuple[int, ...]], Array] = lru_cache(size)(self._smooth)

    def generate(
        self,
        n: int,
        prompt: Text,
        seed: int | None,
        sampling: Sampling,
        is_known: Callable[[Iterable[str]], bool],
    ) -> list[Sample]:
        scorer, chance = self._scorer, random.Random(seed)
        opening = [START, *scorer.tokenizer.tokens(prompt)]
        opening = opening[max(i for i, t in enumerate(opening) if t in (START, STOP)) + 1 :]
        samples = []
        for _ in range(whole_number(n, "n")):
            for _ in range(_ATTEMPTS):
                tokens = opening + self._continue([START, *opening], sampling, chance)
                if not is_known(tokens):
                    break
            else:
                raise ModelError(
                    f"found no novel sentence in {_ATTEMPTS:,} tries; lower --order, raise "
                    "--temperature, or loosen the other options"
                )
            tokens = [token for token in tokens if token != UNKNOWN]
            samples.append(Sample(join_tokens(tokens, scorer.tokenizer.name), tokens))
        return samples

    def _continue(self, opening: list[str], sampling: Sampling, chance: random.Random) -> list[str]:
        context, ids = self._scorer.context(opening), []
        for length in range(len(opening) - 1, sampling.max_tokens):
            barred = self._places[[UNKNOWN_ID, STOP_ID][: 1 + (length < sampling.min_tokens)]]
            for start in range(
                len(context) + 1
            ):  # mle has dead ends, which a shorter context hasn't
                probabilities = self._mixed(context[start:]).copy()
                probabilities[barred] = 0
                if probabilities.any():
                    break
            else:
                raise ModelError("the model has no words to generate; ingest some text")
            if (token := int(self._ids[sampling.draw(probabilities, chance)])) == STOP_ID:
                break
            ids.append(token)
            context = (*context, token)[len(context) + 1 >= self._scorer.order :]
        return self._scorer.lookup.texts(np.array(ids, int))

    def _distribution(self, context: tuple[int, ...]) -> Array:
        mixed = np.zeros(len(self._ids))
        for index, component in enumerate(self._scorer.components):
            mixed += component.weight * self._smoothed(index, context)
        return mixed

    def _smooth(self, index: int, context: tuple[int, ...]) -> Array:
        scorer = self._scorer
        component = scorer.components[index]
        level = scorer.levels_of(component, (*context, STOP_ID))[-1]
        adjusted = level.order < component.estimator.raw_from
        seen = scorer.lookup.followers(
            component.model.id, np.array(context, np.int32)[:, None], adjusted
        )
        lower = (
            self._smoothed(index, context[1:])
            if context
            else np.full(len(self._ids), 1 / scorer.vocab_size)
        )
        places = self._places[seen.ids]
        result: Array = component.estimator.probability([replace(level, count=0)], lower)
        result[places] = component.estimator.probability(
            [replace(level, count=seen.counts)], lower[places]
        )
        return result
