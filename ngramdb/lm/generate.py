"""Sampling sentences from a model, without working out every token's probability at each step.

A model gives its distribution as a sum of `Layer`s. A plain draw chooses a layer by its mass, and
reads only that layer's tokens. Temperature, top-k and top-p need the tokens ranked. There, those
that no longer context lists are taken together in classes, since equal unigrams stay equal.

Tokens go by their place in text order, so that no draw depends on how ids were given out.
"""

import math
import random
import threading
from bisect import bisect
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import accumulate
from typing import Any

import numpy as np
from cachetools import LRUCache

from ngramdb._util.arguments import finite_number, whole_number
from ngramdb._util.arrays import Array, group_starts
from ngramdb._util.progress import check_deadline
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import texts_of, unpacked
from ngramdb.errors import ModelError, option, require
from ngramdb.lm.building import language_model
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.protocol import LanguageModel, Layer, last
from ngramdb.lm.stored import in_store
from ngramdb.results import Sample
from ngramdb.text.symbols import START, STOP, STOP_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.text.tokenizer import Text
from ngramdb.text.windows import Ngram

_ATTEMPTS = 1000  # for each novel sentence
_REJECTIONS = 20  # after so many plain draws have failed, the tokens are ranked instead
_CACHED_FOLLOWERS = 3_000_000  # at 12 bytes each
_UNLISTED = -1.0  # in place of a weight

_Listed = tuple[Array, Array]  # the places of a layer's tokens in order, and a number for each


@dataclass(frozen=True, slots=True)
class Sampling:
    """The options of `Model.generate`. The lengths count the prompt's tokens, but not `</s>`."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    min_tokens: int = 1
    max_tokens: int = 100
    novel: bool = False

    def __post_init__(self) -> None:
        finite_number(self.temperature, "temperature")
        whole_number(1 if self.top_k is None else self.top_k, "top_k")
        require(
            self.top_p is None or 0 < self.top_p <= 1,
            f"{option('top_p')} must be above 0, and at most 1",
        )
        whole_number(self.min_tokens, "min_tokens", 0)
        whole_number(self.max_tokens, "max_tokens", max(self.min_tokens, 1))


def sampler(
    handle: ModelHandle, prompt: Text = "", seed: int | None = None, **options: Any
) -> Callable[[int], list[Sample]]:
    """Return a function that gives the next so many sentences, under some `SamplingOptions`."""
    sampling, chance = Sampling(**options), random.Random(seed)
    return lambda n: _generate(handle, n, prompt, sampling, chance)


def _generate(
    handle: ModelHandle, n: int, prompt: Text, sampling: Sampling, chance: random.Random
) -> list[Sample]:
    """Return n sampled sentences, all from one commit of the model."""
    if not sampling.novel:
        with handle.open() as model:
            return [_sentence(model, prompt, sampling, chance) for _ in range(n)]
    stored = in_store(handle)
    with stored.database.snapshot() as snapshot:
        models = tuple(row.id for row in stored.spec.counted_rows(snapshot))
        is_known = snapshot.cached((_known, models), lambda: _known(snapshot, models))
        model = language_model(snapshot, stored.spec)
        return [_sentence(model, prompt, sampling, chance, is_known) for _ in range(n)]


def _sentence(
    model: LanguageModel,
    prompt: Text,
    sampling: Sampling,
    chance: random.Random,
    is_known: Callable[[list[str]], bool] = lambda _: False,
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
        context, ids = model.context_of([START, *opening]), []
        for length in range(len(opening), sampling.max_tokens):
            check_deadline()
            barred = (UNKNOWN_ID, STOP_ID) if length < sampling.min_tokens else (UNKNOWN_ID,)
            if (id := model.derived(_Sampler).draw(context, barred, sampling, chance)) == STOP_ID:
                break
            ids.append(id)
            context = last((*context, id), model.order - 1)
        if not is_known(tokens := opening + model.vocabulary.decode(np.array(ids, int))):
            tokens = [token for token in tokens if token != UNKNOWN]
            return Sample(model.tokenizer.join(tokens), tokens)
    raise ModelError(
        f"found no novel sentence in {_ATTEMPTS:,} tries; lower {option('order')}, raise "
        f"{option('temperature')}, or loosen the other options"
    )


def _known(snapshot: Snapshot, models: Sequence[int]) -> Callable[[list[str]], bool]:
    """Return a test for whether some models' kept text holds a sentence, by a hash of each one.

    A collision, which is very rare, could only make a novel sentence seem known.
    """

    def sentences() -> Iterator[bytes]:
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
                yield from [b"".join(unfinished), *others[:-1]]
                unfinished = others[-1:]

    hashes = np.fromiter(map(hash, sentences()), np.int64)
    hashes.sort()
    canonical = snapshot.tokenizer.canonical
    return lambda tokens: _has(hashes, hash(f"{' '.join(canonical(tokens))} ".encode()))


def _has(ordered: Array, item: int) -> bool:
    """Return whether a sorted array holds an item."""
    return bisect(ordered.data, item) > bisect(ordered.data, item - 1)


class _Sampler:
    """Draws the next token from one model, and keeps the layers that it has read."""

    def __init__(self, model: LanguageModel) -> None:
        self._model, self._vocabulary = model, model.vocabulary
        # Those without a context may be too large for the cache, and are needed again and again.
        self._lowest: dict[Hashable, _Listed] = {}
        self._higher = LRUCache[Hashable, _Listed](_CACHED_FOLLOWERS, lambda got: len(got[0]) + 40)
        self._lock = threading.Lock()  # threads share a model that is in memory
        self._ranked = lru_cache(16)(self._rank)

    def draw(self, context: Ngram, barred: Ngram, sampling: Sampling, chance: random.Random) -> int:
        """Return the id of a token that is drawn after a context, and is none of the `barred`."""
        if sampling.temperature == 1 and not (sampling.top_k or sampling.top_p):
            id = self._plain_draw(context, barred, chance)
            if id is not None:
                return id
        for start in range(len(context) + 1):  # under `mle`, a context may allow no token
            if draw := self._ranked(context[start:], barred, sampling):
                return int(self._vocabulary.ids[draw(chance.random())])
        raise ModelError("the model has no words to generate; ingest some text")

    def _plain_draw(self, context: Ngram, barred: Ngram, chance: random.Random) -> int | None:
        """Draw a token's id by rejection sampling, or give up and return None."""
        layers = [layer for layer in self._model.layers(context) if layer.scale]
        summed = partial(self._listed, summed=True)
        limits = [(layer, layer.most or summed(layer)[1][-1:].sum()) for layer in layers]
        bounds = list(accumulate(layer.scale * most for layer, most in limits))
        for _ in range(_REJECTIONS if bounds and 0 < bounds[-1] < math.inf else 0):
            layer, most = limits[bisect(bounds, chance.random() * bounds[-1], hi=len(bounds) - 1)]
            places, mass = summed(layer)
            if (at := bisect(mass.data, chance.random() * most)) < len(places):
                place = int(places[at])
                others = (summed(each)[0] for each in layers if each.key in layer.omits)
                id = int(self._vocabulary.ids[place])
                if id not in barred and not any(_has(each, place) for each in others):
                    return id
        return None

    def _rank(
        self, context: Ngram, barred: Ngram, sampling: Sampling
    ) -> Callable[[float], int] | None:
        """Return a function from a number below 1 to a token's place, unless none can be drawn."""
        singles, values, sizes = self._distribution(context, barred)
        order = np.flatnonzero((values > 0) & (values < math.inf) & (sizes > 0))
        if not len(order):
            return None
        if sampling.top_k and sampling.top_k < len(order):  # which spares the rest a sort
            least = np.partition(values.take(order), -sampling.top_k)[-sampling.top_k]
            order = order[values.take(order) >= least]
        order = order.take(np.argsort(-values.take(order)))
        ranked, sizes = values.take(order), sizes.take(order)
        weights = (ranked / ranked[0]) ** (1 / (sampling.temperature or 1))
        # The first `ranks[i]` tokens have `mass[i]` between them, and it grows evenly in between.
        ranks, mass = (np.append(0.0, np.cumsum(each)) for each in (sizes, weights * sizes))
        kept = min(sampling.top_k or math.inf, ranks[-1]) if sampling.temperature else 1
        if sampling.top_p:
            needed = np.interp(sampling.top_p * np.interp(kept, ranks, mass), mass, ranks)
            kept = min(max(math.ceil(needed), 1), kept)

        def draw(share: float) -> int:
            rank = min(np.interp(share * np.interp(kept, ranks, mass), mass, ranks), kept - 1)
            value = ranked[ranks.searchsorted(rank, "right") - 1]
            are_singles, are_classes = np.split(values == value, [len(singles)])
            tied = singles[are_singles]
            if are_classes.any():
                is_tied = are_classes.take(self._classes[0])
                is_tied[singles] = are_singles
                tied = np.flatnonzero(is_tied)
            return int(tied[int(rank - ranks[np.count_nonzero(ranked > value)])])

        return draw

    def _distribution(self, context: Ngram, barred: Ngram) -> tuple[Array, Array, Array]:
        """Return the places of the tokens that stand alone, and then the distribution.

        That is a probability and a number of tokens for each of those, and then for each class.
        """
        layers = [layer for layer in self._model.layers(context) if layer.scale]
        listed = {layer.key: self._listed(layer) for layer in layers if layer.context}
        barred_places = self._vocabulary.places.take(barred).astype(np.int32)
        singles = np.sort(np.concatenate([barred_places, *(each[0] for each in listed.values())]))
        singles = singles.take(group_starts(singles[None]))
        class_of, class_sizes, class_weights = self._classes
        index = np.empty(len(class_of), np.int32)  # of each single among them all
        index[singles] = np.arange(len(singles))
        classes = np.append(class_of.take(singles), np.arange(len(class_sizes)))
        others = class_sizes - np.bincount(classes[: len(singles)], minlength=len(class_sizes))
        values, is_listed = np.zeros(len(classes)), dict[Hashable, Array]()
        for layer in layers:
            if layer.context:
                weights, (places, own) = np.full(len(classes), _UNLISTED), listed[layer.key]
                weights[index.take(places)] = own
            else:
                weights = class_weights[layer.key].take(classes)
            applies = is_listed[layer.key] = weights != _UNLISTED
            for key in layer.omits:
                applies = applies & ~is_listed[key]
            values += layer.scale * weights * applies
        values[index.take(barred_places)] = 0
        return singles, values, np.append(np.ones(len(singles), int), others)

    @cached_property
    def _classes(self) -> tuple[Array, Array, dict[Hashable, Array]]:
        """Return each token's class, each class's size, and its weight in each lowest layer."""
        listed = {layer.key: self._listed(layer) for layer in self._model.layers(())}
        class_of = np.zeros(len(self._vocabulary.ids), np.int64)
        for places, weights in listed.values():
            distinct = np.unique(weights)
            class_of *= len(distinct) + 1
            class_of[places] += distinct.searchsorted(weights) + 1
            class_of = np.unique(class_of).searchsorted(class_of)
        sizes, by_class = np.bincount(class_of), {}
        for key, (places, weights) in listed.items():
            by_class[key] = np.full(len(sizes), _UNLISTED)
            by_class[key][class_of.take(places)] = weights
        return class_of, sizes, by_class

    def _listed(self, layer: Layer, summed: bool = False) -> _Listed:
        """Return a layer's tokens with their weights or, if `summed`, the running sum of those."""
        kept, key = self._higher if layer.context else self._lowest, (layer.key, summed)
        with self._lock:
            if (listed := kept.get(key)) is None:
                ids, weights = layer.read()
                places = self._vocabulary.places.take(ids).astype(np.int32)
                weights = weights.take(places.argsort())
                listed = np.sort(places), weights.cumsum() if summed else weights
                with suppress(ValueError):  # it is larger than the whole cache
                    kept[key] = listed
        return listed
