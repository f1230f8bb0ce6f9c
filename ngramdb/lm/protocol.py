"""`LanguageModel`, the one interface through which queries see any model.

A model is asked about windows: a matrix of token ids with a column for each query. A column
holds the context and then the token to predict, padded on the left with NO_ID where the context
is short. The matrix may have fewer rows than the model's order, but never more.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import ModelError
from ngramdb.modelfiles.finishing import Ingredient
from ngramdb.modelfiles.tables import LOG_ZERO, DecoderState, Step, Stepper
from ngramdb.results import Term, log10
from ngramdb.text.symbols import START_ID, STOP_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.text.tokenizer import Tokenizer
from ngramdb.text.vocabulary import Vocabulary
from ngramdb.text.windows import Ngram, after, log10s_of_text

Derived = TypeVar("Derived")
Tokens = TypeVar("Tokens", bound=Sequence[Any])

_CACHED_PROBABILITIES = 4_000_000


class OwnWords(NamedTuple):
    """A model's tokens, with their counts if it `is_counted`, and otherwise their probabilities."""

    tokens: list[str]
    frequencies: Array
    is_counted: bool


class Layer(NamedTuple):
    """One order's part in a distribution: `scale` times a weight for each of some tokens.

    It adds nothing for the tokens of the layers whose keys it `omits`.
    """

    key: Hashable  # the same for any layer with the same tokens and weights
    context: Ngram
    scale: float
    read: Callable[[], tuple[Array, Array]]  # gives the ids and their weights
    most: float | None = None  # a bound on the weights' sum, if one is known without reading them
    omits: tuple[Hashable, ...] = ()


class LanguageModel(ABC):
    """A probability for each token of a vocabulary, after any context.

    A subclass must set the first three attributes and write `probabilities`. That is enough to
    score, predict, generate, adapt and mix. It may override the rest for speed, or so
    that it can be explained and exported.
    """

    order: int
    tokenizer: Tokenizer
    vocabulary: Vocabulary

    smoothing = "its own"  # the name of the way in which it was estimated
    normalised = True  # whether each context sums to 1, so that it has a perplexity
    can_shorten_state = False  # whether context beyond the longest matched n-gram is irrelevant
    fixed_vocab = False  # whether its vocabulary was given, rather than found in its text
    vocab_size_override: int | None = None  # the V that its formulas use, if a query gave one
    batch_chars = 2_400_000  # how much text it is best given at a time
    # If a query compares it with a rival: itself and the rival, over the union of their words.
    contrast: "tuple[LanguageModel, ...]" = ()
    mismatch_tries = 0  # how often it was asked why it lacks most of a text

    @abstractmethod
    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        """Return each window's probability, and the length of the longest n-gram that matched."""

    def probability(self, ngram: Ngram) -> tuple[float, int]:
        """Return the probability of an n-gram's last token, and the length that matched."""
        probabilities, matched = self.probabilities(np.array(ngram, np.int32)[:, None])
        return float(probabilities[0]), int(matched[0])

    def probabilities_after(self, context: Ngram, ids: Array) -> Array:
        """Return the probability of each of some tokens after one context."""
        return self.probabilities(after(context, ids))[0]

    def distribution(self, context: Ngram) -> Array:
        """Return the probability of each of `vocabulary.ids` after a context. Don't change it."""
        return self._cached_distribution(context)

    def candidates(self, context: Ngram, width: int) -> tuple[Array, float]:
        """Return about `width` likely next tokens, and a bound on any other token's probability."""
        probabilities = self.distribution(context)
        if width >= len(probabilities):
            return self.vocabulary.ids, 0.0
        ranked = np.argpartition(-probabilities, width)
        return self.vocabulary.ids.take(ranked[:width]), float(probabilities[ranked[width]])

    def layers(self, context: Ngram) -> list[Layer]:
        """Return the distribution after a context as a sum, of which sampling reads only a part."""
        whole = self.vocabulary.ids, self.distribution(context)
        return [Layer((self, context), context, 1.0, lambda: whole)]

    def log10_probabilities(self, ids: Array, bos: bool = True) -> Array:
        """Return the log10 probability of each token of a text whose sentences end in `</s>`."""
        return log10s_of_text(self.probabilities, ids, self.order, bos)

    @cached_property
    def stepper(self) -> Stepper:
        """Return the function with which a decoder scores one word after a state."""
        return self._step

    def terms(self, ngram: Ngram, tokens: Sequence[str], scale: float) -> list[Term]:
        """Return what each order adds to an n-gram's probability, from the highest order down.

        `tokens` spells the n-gram. Multiplying a probability by `scale` gives a term's `share`.
        """
        raise ModelError("this kind of model has no orders to explain")

    def ingredients(self) -> list[Ingredient]:
        """Return the counts or listed n-grams that a finished model can be made from."""
        raise ModelError("this kind of model can't list its n-grams")

    def parts_by_weight(self) -> "list[LanguageModel]":
        """Return the models that this one mixes, the heaviest first, or else itself."""
        return [self]

    def own_words(self) -> OwnWords:
        """Return the tokens that the model has itself, and not just as a part of a mixture."""
        return OwnWords(self.vocabulary.decode(self.vocabulary.ids), self.distribution(()), False)

    def unknown_count(self) -> int:
        """Return how often `<unk>` was counted in the model's text, or 0 if it has no counts."""
        return 0

    @property
    def vocab_size(self) -> int:
        """Return V, the number of tokens that the model's formulas spread probability over."""
        return self.vocab_size_override or len(self.vocabulary)

    def context_of(self, tokens: Sequence[str]) -> Ngram:
        """Return the ids of as many of the last tokens as can matter to the next one."""
        return self.vocabulary.encode_few(last(tokens, self.order - 1))

    def derived(self, build: Callable[["LanguageModel"], Derived]) -> Derived:
        """Return `build(self)`, which is worked out once and kept for as long as the model."""
        kept: dict[object, Derived] = vars(self).setdefault("_derived", {})
        return kept[build] if build in kept else kept.setdefault(build, build(self))

    @cached_property
    def lasting(self) -> dict[object, Any]:
        """Return a cache for what depends on this model alone, such as an index of its words.

        A store replaces it with one that outlasts the commits to its other models, and that it
        empties when this one changes.
        """
        return {}

    @cached_property
    def _cached_distribution(self) -> Callable[[Ngram], Array]:
        fitting = _CACHED_PROBABILITIES // max(len(self.vocabulary), 500)
        return lru_cache(max(fitting, 2 * self.order))(self._distribution)

    def _distribution(self, context: Ngram) -> Array:
        """Work out the result of `distribution`, which caches it."""
        return self.probabilities_after(context, self.vocabulary.ids)

    def _step(self, state: DecoderState, word: str | bytes) -> Step:
        """Score one word for a decoder, with the words that can still matter as the state."""
        words = (*state, UNKNOWN if isinstance(word, bytes) else self.tokenizer.spell(word))
        ids = self.vocabulary.encode_few(words)
        probability, matched = self.probability(ids)
        score = self._start_score(ids, probability) if ids[-1] == START_ID else log10(probability)
        if oov := ids[-1] == UNKNOWN_ID:
            words = (*state, UNKNOWN)
        relevant = min(matched if self.can_shorten_state else self.order, self.order - 1)
        return score, matched, oov, () if self._ends_context(ids[-1]) else last(words, relevant)

    def _start_score(self, ngram: Ngram, probability: float) -> float:
        """Return what an export gives `<s>`, from the probability that it has as an unseen word.

        That is -99, and the back-off weights of its context.
        """
        alone, _ = self.probability(ngram[-1:])
        return LOG_ZERO + log10(probability / alone) if alone else LOG_ZERO

    def _ends_context(self, id: int) -> bool:
        """Return whether a decoder can forget a token, and all that came before it."""
        if id == UNKNOWN_ID:
            return self.can_shorten_state and not self.derived(type(self).unknown_count)
        return id == STOP_ID


def last(tokens: Tokens, n: int) -> Tokens:
    """Return the last n tokens. Unlike `tokens[-n:]`, it gives none for an n of 0."""
    return cast(Tokens, tokens[max(len(tokens) - n, 0) :])
