"""Beam search for the likeliest path through each of many lattices.

The lattices are searched side by side, so that the model is asked about n-grams in batches.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest

import numpy as np

from ngramdb._util.arrays import log10s
from ngramdb._util.deadline import check_deadline
from ngramdb.counting.windows import Ngram
from ngramdb.lm.protocol import LanguageModel
from ngramdb.spelling.lattice import Place
from ngramdb.spelling.lexicon import LEAST_LOG10
from ngramdb.tokens.symbols import NO_ID, START_ID

_BEAM = 6  # the most paths that are kept at each place
_MARGIN = 4.0  # in log10: a path that is further behind the best is dropped

Change = tuple[int, int, str]  # start, end, new text
Trail = tuple[Change, "Trail"] | None  # a path's changes as a linked list, last first
Paths = dict[Ngram, tuple[float, Trail]]  # the score and trail of the best path to each context


def best_changes(model: LanguageModel, lattices: Sequence[list[Place]]) -> list[list[Change]]:
    """Return, for each lattice, the changes to the typed text that its likeliest path makes."""
    order = model.order
    searches = [_Search(places, order) for places in lattices]
    active = searches
    while active:
        check_deadline()
        # Keeping scores from one step to the next costs more time than asking again.
        ngrams = list({ngram for each in active for ngram in each.ngrams()})
        probabilities, _ = model.probabilities(np.array(ngrams, np.int32).T.copy())
        scores = np.maximum(log10s(probabilities), LEAST_LOG10)
        logs = dict(zip(ngrams, scores.tolist(), strict=True))
        active = [each for each in active if each.advance(logs)]
    return [each.changes() for each in searches]


class _Search:
    """The state of a beam search through one lattice, which advances a place at a time."""

    def __init__(self, places: list[Place], order: int) -> None:
        self._places, self._order, self._at = places, order, 0
        self._ahead: dict[int, Paths] = defaultdict(dict)
        self._paths: Paths = {((NO_ID,) * order + (START_ID,))[2:]: (0.0, None)}

    def ngrams(self) -> Iterator[Ngram]:
        """Yield the n-grams whose log10 probabilities the next `advance` needs."""
        for context in self._paths:
            for reading in self._places[self._at].readings:
                ids = context + reading.ids
                for start in range(len(reading.ids)):
                    yield ids[start : start + self._order]

    def advance(self, logs: dict[Ngram, float]) -> bool:
        """Extend the paths over one place and prune them. Return whether any places are left."""
        place = self._places[self._at]
        for tokens, cost, new, places in place.readings:
            reached = self._ahead[self._at + places]
            end = self._places[self._at + places - 1].end
            for context, (score, trail) in self._paths.items():
                ids, score = context + tokens, score - cost
                for start in range(len(tokens)):
                    score += logs[ids[start : start + self._order]]
                state = ids[len(tokens) :]
                if state not in reached or score > reached[state][0]:
                    reached[state] = score, ((place.start, end, new), trail) if new else trail
        self._at += 1
        best = nlargest(_BEAM, self._ahead.pop(self._at).items(), lambda item: item[1][0])
        self._paths = {state: path for state, path in best if path[0] >= best[0][1][0] - _MARGIN}
        return self._at < len(self._places)

    def changes(self) -> list[Change]:
        """Return the best path's changes in text order, once the search has finished."""
        (_, trail), found = next(iter(self._paths.values())), []
        while trail:
            change, trail = trail
            found.append(change)
        return found[::-1]
