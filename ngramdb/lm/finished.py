"""A model that holds probabilities and back-off weights, and no counts."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.lm.protocol import LanguageModel, Layer
from ngramdb.modelfiles.finishing import Ingredient, Listed
from ngramdb.modelfiles.tables import BackoffTables, Stepper
from ngramdb.results import Term, log10
from ngramdb.text.tokenizer import Tokenizer
from ngramdb.text.windows import Ngram


class FinishedModel(LanguageModel):
    """A back-off model over any `BackoffTables`: a model file's, or an import's."""

    smoothing = "back-off"

    def __init__(self, name: str, tables: BackoffTables, tokenizer: Tokenizer) -> None:
        self.name, self.tables, self.tokenizer = name, tables, tokenizer
        self.order, self.vocabulary = tables.order, tables.vocabulary
        self.can_shorten_state = tables.is_complete
        self.batch_chars = tables.batch_chars or self.batch_chars

    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        return self.tables.probabilities(windows)

    def log10_probabilities(self, ids: Array, bos: bool = True) -> Array:
        return self.tables.log10_probabilities(ids, bos)

    def layers(self, context: Ngram) -> list[Layer]:
        def listed(recent: Ngram) -> tuple[Array, Array]:
            ids, probs = self.tables.followers(recent)
            return ids, 10 ** probs.astype(float)

        layers, scale = list[Layer](), 1.0
        for recent in (context[start:] for start in range(len(context) + 1)):
            longer = tuple(layer.key for layer in layers)
            read = partial(listed, recent)
            layers.append(Layer((self, recent), recent, scale, read, omits=longer))
            if recent:
                _, _, (backoff,) = self.tables.find(np.array(recent, np.int32)[:, None])
                scale *= 10 ** np.float64(backoff)
        return layers

    @cached_property
    def stepper(self) -> Stepper:
        return self.tables.stepper(self.tokenizer) or self._step

    def terms(self, ngram: Ngram, tokens: Sequence[str], scale: float) -> list[Term]:
        """Return a term for each order down to the first that lists the n-gram.

        That last order gets the whole share, and those above it only give back-off weights.
        """
        share = scale * self.probability(ngram)[0]
        ids = np.array(ngram, np.int32)[:, None]
        terms = []
        for n in range(len(ngram), 0, -1):
            (listed,), (prob,), _ = self.tables.find(ids[-n:])
            no_counts = self.name, n, " ".join(tokens[-n:-1]), False, 0, 0, 0
            if listed or n == 1:
                terms.append(Term(*no_counts, float(10**prob), 0.0, share, listed=True))
                break
            _, _, (backoff,) = self.tables.find(ids[-n:-1])
            terms.append(Term(*no_counts, 0.0, float(10**backoff), 0.0, listed=False))
        return terms

    def ingredients(self) -> list[Ingredient]:
        return [Listed(self.order, self.tables.listing)]

    def _start_score(self, ngram: Ngram, probability: float) -> float:
        return log10(probability)

    def _ends_context(self, id: int) -> bool:
        return False  # a file may give any token a back-off weight, or list n-grams after it

    def _distribution(self, context: Ngram) -> Array:
        """Return the shorter context's distribution, weighted, with the listed tokens replaced."""
        result = np.zeros(len(self.vocabulary))
        if context:
            _, _, (backoff,) = self.tables.find(np.array(context, np.int32)[:, None])
            result += self.distribution(context[1:]) * 10**backoff
        ids, probs = self.tables.followers(context)
        result[self.vocabulary.places.take(ids)] = 10**probs
        return result
