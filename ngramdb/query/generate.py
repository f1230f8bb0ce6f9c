"""Sampling sentences from the smoothed distribution."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ngramdb._util.arguments import finite_number, whole_number
from ngramdb._util.arrays import Array
from ngramdb._util.deadline import check_deadline
from ngramdb.errors import ModelError, require
from ngramdb.lm.protocol import LanguageModel, Ngram, last
from ngramdb.messages import option
from ngramdb.results import Sample
from ngramdb.tokens.symbols import START, STOP, STOP_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.tokens.tokenizer import Text

_ATTEMPTS = 1000  # for each novel sentence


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
        require(
            self.top_p is None or 0 < self.top_p <= 1,
            f"{option('top_p')} must be above 0, and at most 1",
        )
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


def generate(
    model: LanguageModel,
    prompt: Text,
    sampling: Sampling,
    chance: random.Random,
    is_known: Callable[[Sequence[str]], bool] | None = None,
) -> Sample:
    """One sentence that starts with the prompt's last, and that `is_known` doesn't know."""
    opening: list[str] = []
    for token in model.tokenizer.tokens(prompt):
        if token in (START, STOP):
            opening.clear()
        else:
            opening.append(token)
    for _ in range(_ATTEMPTS):
        tokens = opening + _continuation(model, opening, sampling, chance)
        if not (is_known and is_known(tokens)):
            tokens = [token for token in tokens if token != UNKNOWN]
            return Sample(model.tokenizer.join(tokens), tokens)
    raise ModelError(
        f"found no novel sentence in {_ATTEMPTS:,} tries; lower {option('order')}, raise "
        f"{option('temperature')}, or loosen the other options"
    )


def _continuation(
    model: LanguageModel, opening: list[str], sampling: Sampling, chance: random.Random
) -> list[str]:
    context, ids = model.context_of([START, *opening]), []
    for length in range(len(opening), sampling.max_tokens):
        check_deadline()
        barred = [UNKNOWN_ID, STOP_ID] if length < sampling.min_tokens else [UNKNOWN_ID]
        place = sampling.draw(_allowed(model, context, barred), chance)
        if (token := int(model.vocabulary.ids[place])) == STOP_ID:
            break
        ids.append(token)
        context = last((*context, token), model.order - 1)
    return model.vocabulary.decode(np.array(ids, int))


def _allowed(model: LanguageModel, context: Ngram, barred: list[int]) -> Array:
    """The distribution without some tokens. mle has dead ends, which a shorter context hasn't."""
    for start in range(len(context) + 1):
        probabilities = model.distribution(context[start:]).copy()
        probabilities[model.vocabulary.places[barred]] = 0
        if probabilities.any():
            return probabilities
    raise ModelError("the model has no words to generate; ingest some text")
