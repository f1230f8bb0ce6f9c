"""The exact likeliest next tokens, by Fagin's threshold algorithm.

Score each order's commonest followers and the first tokens in text order. Any other token has a
lower count at every order and a later text, which bounds its rank. Widen until the bound is beaten.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ngramdb.arrays import Array
from ngramdb.results import Prediction
from ngramdb.smoothing.counts import LARGEST_TALLIED, Level
from ngramdb.symbols import SPACE, START, STOP_ID, UNKNOWN_ID
from ngramdb.tasks.scorer import Component, Scorer
from ngramdb.text.tokenizers import Text

_FIRST_WIDTH = 64
_CACHED_LISTS = 2048
_CACHED_WIDTH = 1024


class Predictor:
    """Remembers the leaders of the contexts that it has met."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._leaders = lru_cache(_CACHED_LISTS)(scorer.lookup.leaders)
        self._first = lru_cache(64)(scorer.lookup.vocabulary)

    def predict(self, context: Text, k: int, prefix: str) -> list[Prediction]:
        scorer = self._scorer
        spaced = prefix.isspace() and scorer.tokenizer.name == "chars"
        prefix = SPACE if spaced else scorer.tokenizer.normalize(prefix)
        ids = scorer.context(scorer.tokenizer.tokens(context) or [START])
        levels = [scorer.levels_of(each, (*ids, STOP_ID)) for each in scorer.components]
        width = max(_FIRST_WIDTH, 4 * k)
        while True:
            vocabulary = self._first if width <= _CACHED_WIDTH else scorer.lookup.vocabulary
            first = vocabulary(tuple(scorer.model_ids), prefix, width)
            exhausted = len(first) < width
            candidates, bound = [first], 0.0
            for component, of_component in zip(scorer.components, levels, strict=True):
                if not exhausted:
                    leaders, rest = self._survey(component, ids, of_component, width)
                    candidates += leaders
                    bound += component.weight * rest
            best = self._rank(ids, np.unique(np.concatenate(candidates)), prefix, k)
            if exhausted or bound == 0:
                return best
            (last_text,) = scorer.lookup.texts(first[-1:])
            if len(best) == k and (-best[-1].prob, best[-1].token) <= (-bound, last_text):
                return best
            width *= 4

    def _survey(
        self, component: Component, context: tuple[int, ...], levels: list[Level], width: int
    ) -> tuple[list[Array], float]:
        """Each order's leaders, and the most that any other token can get."""
        estimator, leaders = component.estimator, []
        find_leaders = self._leaders if width <= _CACHED_WIDTH else self._scorer.lookup.leaders
        bound = 1 / self._scorer.vocab_size
        for level in levels:
            ceiling = 0
            if level.total:
                ids, counts = find_leaders(
                    component.model.id,
                    context[len(context) - level.order + 1 :],
                    level.order < estimator.raw_from,
                    width,
                )
                leaders.append(ids)
                ceiling = int(counts.min()) if level.followers > width else 0
            # Discounts can make a small count worth more than the next.
            possible = np.minimum([*range(LARGEST_TALLIED + 1), ceiling], ceiling)
            bound = float(np.max(estimator.probability([replace(level, count=possible)], bound)))
        return leaders, bound

    def _rank(self, context: tuple[int, ...], ids: Array, prefix: str, k: int) -> list[Prediction]:
        lookup, ids = self._scorer.lookup, ids[ids != UNKNOWN_ID].astype(np.int32)
        if prefix:
            ids = ids[np.array([text.startswith(prefix) for text in lookup.texts(ids)], bool)]
        contexts = np.repeat(np.array(context, np.int32)[:, None], len(ids), axis=1)
        probs, _ = self._scorer.probabilities(np.vstack([contexts, ids]))
        kth = np.partition(probs, -k)[-k] if len(probs) > k else 0
        best = np.flatnonzero((probs >= kth) & (probs > 0))
        ranked = sorted(zip((-probs[best]).tolist(), lookup.texts(ids[best]), strict=True))
        return [Prediction(token, -prob) for prob, token in ranked[:k]]
