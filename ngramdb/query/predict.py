"""The exact likeliest next tokens, by Fagin's threshold algorithm.

Score the model's candidates and the first tokens in text order. Any other token has a bounded
probability and a later text, which bounds its rank. Widen the search until that bound is beaten.
"""

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.lm.protocol import LanguageModel, Ngram, after
from ngramdb.results import Prediction
from ngramdb.tokens.symbols import START, UNKNOWN_ID
from ngramdb.tokens.tokenizer import Text

_FIRST_WIDTH = 64


def predict(model: LanguageModel, context: Text, k: int, prefix: str) -> list[Prediction]:
    """The best k tokens that start with the prefix, with ties in text order."""
    ids = model.context_of(model.tokenizer.tokens(context) or [START])
    found = [
        each for start in model.tokenizer.prefixes(prefix) for each in _best(model, ids, k, start)
    ]
    return sorted(found, key=lambda each: (-each.prob, each.token))[:k]


def _best(model: LanguageModel, ids: Ngram, k: int, prefix: str) -> list[Prediction]:
    width = max(_FIRST_WIDTH, 4 * k)
    while True:
        first = model.vocabulary.starting_with(prefix, width)
        if len(first) < width:  # there are no others
            return _rank(model, ids, first, prefix, k)
        likely, bound = model.candidates(ids, width)
        best = _rank(model, ids, np.union1d(first, likely), prefix, k)
        if bound == 0:
            return best
        (last_text,) = model.vocabulary.decode(first[-1:])
        if len(best) == k and (-best[-1].prob, best[-1].token) <= (-bound, last_text):
            return best
        width *= 4


def _rank(
    model: LanguageModel, context: Ngram, ids: Array, prefix: str, k: int
) -> list[Prediction]:
    decode, ids = model.vocabulary.decode, ids[ids != UNKNOWN_ID]
    if prefix:
        ids = ids[np.array([text.startswith(prefix) for text in decode(ids)], bool)]
    probs, _ = model.probabilities(after(context, ids))
    kth = np.partition(probs, -k)[-k] if len(probs) > k else 0
    best = np.flatnonzero((probs >= kth) & (probs > 0))
    ranked = sorted(zip((-probs[best]).tolist(), decode(ids[best]), strict=True))
    return [Prediction(token, -prob) for prob, token in ranked[:k]]
