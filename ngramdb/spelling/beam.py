"""Beam search for the likeliest path through each of many lattices.

The lattices are searched side by side, so that the model is asked about n-grams in batches. So are
the stretches of a long one, which overlap by enough for their paths to agree where they meet.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from itertools import islice, pairwise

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
_SEARCHES_AT_ONCE = 200
_STRETCH = 100  # the places that one search decides
_SETTLING = 8  # it reads this many more on either side, besides the length of an n-gram

Change = tuple[int, int, str]  # start, end, new text
Trail = tuple[Change, "Trail"] | None  # a path's changes as a linked list, last first
Paths = dict[Ngram, tuple[float, Trail]]  # the score and trail of the best path to each context


def best_changes(model: LanguageModel, lattices: Iterable[list[Place]]) -> list[list[Change]]:
    """Return, for each lattice, the changes to the typed text that its likeliest path makes."""
    found: list[list[Change]] = []

    def searches() -> Iterator[tuple[list[Change], range, _Search]]:
        """Yield each stretch's search, with its lattice's changes and the span that it decides."""
        reach = model.order + _SETTLING
        for places in lattices:
            found.append([])
            starts = range(0, max(len(places) - reach, 1), _STRETCH)
            for start, stop in pairwise([*starts, len(places) - 1]):
                search = _Search(places[max(start - reach, 0) : stop + reach], model.order)
                yield found[-1], range(places[start].start, places[stop].start), search

    waiting = searches()
    while some := list(islice(waiting, _SEARCHES_AT_ONCE)):
        _finish(model, [search for _, _, search in some])
        for changes, span, search in some:
            done = changes[-1][1] if changes else 0  # two words may be joined across the edge
            changes += [each for each in search.changes() if each[0] in span and each[0] >= done]
    return found


def _finish(model: LanguageModel, searches: list["_Search"]) -> None:
    """Advance some searches side by side, until each has reached its last place."""
    active = searches
    while active:
        check_deadline()
        # Keeping scores from one step to the next costs more time than asking again.
        ngrams = list({ngram for each in active for ngram in each.ngrams()})
        probabilities, _ = model.probabilities(np.array(ngrams, np.int32).T.copy())
        scores = np.maximum(log10s(probabilities), LEAST_LOG10)
        logs = dict(zip(ngrams, scores.tolist(), strict=True))
        active = [each for each in active if each.advance(logs)]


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
            if self._at + places > len(self._places):  # it would join a word beyond the stretch
                continue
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
