"""Sampling sentences from the smoothed distribution."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ngramdb._util.arguments import finite_number, whole_number
from ngramdb._util.arrays import Array
from ngramdb._util.progress import check_deadline
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import texts_of, unpacked
from ngramdb.errors import ModelError, option, require
from ngramdb.lm.building import language_model
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.protocol import LanguageModel, last
from ngramdb.lm.spec import ModelSpec
from ngramdb.results import Sample
from ngramdb.text.symbols import START, STOP, STOP_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.text.tokenizer import Text
from ngramdb.text.windows import Ngram


class KnownSentences:
    """Tells whether some models' kept text holds a sentence, from a hash of each one.

    A collision, which is very rare, could only make a novel sentence seem known.
    """

    def __init__(self, snapshot: Snapshot, models: Sequence[int]) -> None:
        self._tokenizer = snapshot.tokenizer
        hashes: list[Array] = [np.empty(0, np.int64)]
        texts = [text for model in models for text, *_ in texts_of(snapshot.connection, model)]
        unfinished: list[bytes] = []
        for chunk in unpacked(snapshot.connection, texts):
            if chunk.counts is not None:
                raise ModelError(
                    f"{option('novel', True)} needs the training sentences, and a count file has "
                    "none"
                )
            first, *others = chunk.text().split(b"\n")
            unfinished.append(first)
            if others:
                sentences = [b"".join(unfinished), *others[:-1]]
                hashes.append(np.fromiter(map(hash, sentences), np.int64))
                unfinished = others[-1:]
        self._hashes = np.sort(np.concatenate(hashes))

    def __call__(self, tokens: Sequence[str]) -> bool:
        key = hash(f"{' '.join(self._tokenizer.canonical(tokens))} ".encode())
        place = self._hashes.searchsorted(key)
        return bool(place < len(self._hashes) and self._hashes[place] == key)


def known_sentences(snapshot: Snapshot, spec: ModelSpec) -> KnownSentences:
    """Return the test for the chosen models' sentences, which is built once for each commit."""
    models = tuple(row.id for row in spec.counted_rows(snapshot))
    return snapshot.cached((KnownSentences, models), lambda: KnownSentences(snapshot, models))


IsKnown = Callable[[Sequence[str]], bool] | None

_ATTEMPTS = 1000  # for each novel sentence


@dataclass(frozen=True, slots=True)
class Sampling:
    """The options of `Model.generate`. The lengths count the prompt's tokens, but not `</s>`."""

    temperature: float
    top_k: int | None
    top_p: float | None
    min_tokens: int
    max_tokens: int
    novel: bool

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Sampling":
        """Pick the sampling options from a public method's arguments, as `locals()` gives them."""
        return cls(*(arguments[field.name] for field in fields(cls)))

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
        """Draw one token from a distribution, and return its place. The earlier wins a tie."""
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
    handle: ModelHandle, n: int, prompt: Text, sampling: Sampling, chance: random.Random
) -> list[Sample]:
    """Return n sampled sentences, all from one commit of the model."""
    with _model_and_test(handle, sampling.novel) as (model, is_known):
        return [_sentence(model, prompt, sampling, chance, is_known) for _ in range(n)]


@contextmanager
def _model_and_test(handle: ModelHandle, novel: bool) -> Iterator[tuple[LanguageModel, IsKnown]]:
    """Lend the model and, if `novel`, a test for its training sentences from the same commit."""
    if novel:
        stored = handle.in_store()
        with stored.database.snapshot() as snapshot:
            is_known = known_sentences(snapshot, stored.spec)
            yield language_model(snapshot, stored.spec), is_known
    else:
        with handle.open() as model:
            yield model, None


def _sentence(
    model: LanguageModel, prompt: Text, sampling: Sampling, chance: random.Random, is_known: IsKnown
) -> Sample:
    """Return one sentence that goes on from the prompt's last, and that is not known already."""
    opening: list[str] = []
    for token in model.tokenizer.tokens(prompt):
        if token in (START, STOP):
            opening.clear()
        else:
            opening.append(token)
    for _ in range(_ATTEMPTS):
        check_deadline()  # a prompt may leave no token to draw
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
    """Return the tokens that are drawn after the opening ones, up to the sentence's end."""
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
    """Return the distribution after a context, with 0 for the barred tokens.

    Under `mle` that can leave nothing, and a shorter context is then used.
    """
    for start in range(len(context) + 1):
        probabilities = model.distribution(context[start:]).copy()
        probabilities[model.vocabulary.places[barred]] = 0
        if probabilities.any():
            return probabilities
    raise ModelError("the model has no words to generate; ingest some text")
