"""A model over more words than it knows, as a mixture needs it."""

import numpy as np

from ngramdb._util.arrays import Array, IdCache
from ngramdb.lm.protocol import LanguageModel, Ngram
from ngramdb.tokens.symbols import STOP_ID, UNKNOWN_ID
from ngramdb.tokens.vocabulary import Vocabulary


class Widened(LanguageModel):
    """The probability of `<unk>` is shared equally among `<unk>` and the added words.

    In a context those words are read as `<unk>`. So every context still sums to 1.
    """

    def __init__(self, model: LanguageModel, vocabulary: Vocabulary) -> None:
        self.model, self.vocabulary = model, vocabulary
        self.order, self.tokenizer, self.smoothing = model.order, model.tokenizer, model.smoothing
        self.normalised, self.backs_off = model.normalised, model.backs_off
        self.unknown_share = 1 / (1 + len(vocabulary) - len(model.vocabulary))
        self.own_ids = IdCache(self._own_ids)

    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        own = self.own_ids(windows).astype(np.int32)
        probabilities, matched = self.model.probabilities(own)
        return probabilities * np.where(own[-1] == UNKNOWN_ID, self.unknown_share, 1), matched

    def distribution(self, context: Ngram) -> Array:
        own = self.own_ids(self.vocabulary.ids)
        places = self.model.vocabulary.places.take(own)
        probabilities = self.model.distribution(self._own_ngram(context)).take(places)
        return probabilities * np.where(own == UNKNOWN_ID, self.unknown_share, 1)

    def candidates(self, context: Ngram, width: int) -> tuple[Array, float]:
        own = self._own_ngram(context)
        ids, bound = self.model.candidates(own, width)
        added = self.model.probability((*own, UNKNOWN_ID))[0] * self.unknown_share
        return self.vocabulary.encode(self.model.vocabulary.decode(ids)), max(bound, added)

    def _own_ngram(self, ngram: Ngram) -> Ngram:
        return tuple(self.own_ids(np.array(ngram, np.int32)).tolist())

    def _own_ids(self, ids: Array) -> Array:
        own, words = ids.copy(), ids > STOP_ID  # reserved ids are the same in every vocabulary
        own[words] = np.abs(self.model.vocabulary.encode(self.vocabulary.decode(ids[words])))
        return own
