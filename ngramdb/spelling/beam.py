"""Beam search for the likeliest path through each of many lattices.

The lattices are searched side by side, so that the model is asked about n-grams in batches. So are
the stretches of a long one, which overlap by enough for their paths to agree where they meet.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import log10s
from ngramdb._util.deadline import check_deadline
from ngramdb.counting.windows import Ngram
from ngramdb.lm.protocol import LanguageModel
from ngramdb.spelling.lattice import Place
from ngramdb.spelling.lexicon import LEAST_LOG10
from ngramdb.spelling.readings import Reading
from ngramdb.tokens.symbols import NO_ID, START_ID, STOP_ID

_ALTERNATIVES = 3
_BEAM = 6  # the most paths that are kept at each place
_MARGIN = 4.0  # in log10: a path that is further behind the best is dropped
_SEARCHES_AT_ONCE = 200
_STRETCH = 100  # the places that one search decides
_SETTLING = 8  # it reads this many more on either side, besides the length of an n-gram

Trail = tuple[int, Ngram, Reading, "Trail"] | None  # a path's places and readings, last first
Paths = dict[Ngram, tuple[float, Trail]]  # the score and trail of the best path to each context


class Change(NamedTuple):
    """A span of the typed text, what replaces it, and the best other replacements."""

    start: int
    end: int
    new: str
    alternatives: list[str]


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
        rivals = [search.rivals() for _, _, search in some]
        logs = _log10s(model, {ngram for each in rivals for ngram in _ngrams(each, model.order)})
        for (changes, span, _), own in zip(some, rivals, strict=True):
            done = changes[-1].end if changes else 0  # two words may be joined across the edge
            ranked = (each.change(logs, model.order) for each in own)
            changes += [each for each in ranked if each.start in span and each.start >= done]
    return found


def _finish(model: LanguageModel, searches: list["_Search"]) -> None:
    """Advance some searches side by side, until each has reached its last place."""
    active = searches
    while active:
        check_deadline()
        # Keeping scores from one step to the next costs more time than asking again.
        logs = _log10s(model, {ngram for each in active for ngram in each.ngrams()})
        active = [each for each in active if each.advance(logs)]


def _log10s(model: LanguageModel, ngrams: set[Ngram]) -> dict[Ngram, float]:
    """Return the log10 probability of each n-gram's last token."""
    if not ngrams:
        return {}
    windows = np.array(list(ngrams), np.int32).T.copy()
    # A sentence that starts within a line starts for certain, and with nothing before it.
    starts = windows == START_ID
    windows[:-1][np.logical_or.accumulate(starts[:0:-1])[::-1]] = NO_ID
    windows[-1, starts[-1]] = STOP_ID
    logs = np.maximum(log10s(model.probabilities(windows)[0]), LEAST_LOG10)
    return dict(zip(ngrams, np.where(starts[-1], 0.0, logs).tolist(), strict=True))


class _Rivals(NamedTuple):
    """A change on the best path, and its place's other readings, each as ids amid that path's."""

    start: int
    end: int
    new: str
    others: list[tuple[Ngram, Reading]]

    def change(self, logs: dict[Ngram, float], order: int) -> Change:
        """Return the change with its best alternatives, given the scores of their n-grams."""

        def score(other: tuple[Ngram, Reading]) -> float:
            ids, reading = other
            return sum(map(logs.__getitem__, _windows(ids, order))) - reading.cost

        best = nlargest(_ALTERNATIVES, self.others, score)
        return Change(self.start, self.end, self.new, [str(reading.new) for _, reading in best])


def _ngrams(rivals: list[_Rivals], order: int) -> Iterator[Ngram]:
    return (ngram for each in rivals for ids, _ in each.others for ngram in _windows(ids, order))


def _windows(ids: Ngram, order: int) -> Iterator[Ngram]:
    return (ids[start : start + order] for start in range(len(ids) - order + 1))


class _Search:
    """The state of a beam search through one lattice, which advances a place at a time."""

    def __init__(self, places: list[Place], order: int) -> None:
        self._places, self._order, self._at = places, order, 0
        self._ahead: dict[int, Paths] = defaultdict(dict)
        self._first_context = ((NO_ID,) * order + (START_ID,))[2:]
        self._paths: Paths = {self._first_context: (0.0, None)}

    def ngrams(self) -> Iterator[Ngram]:
        """Yield the n-grams whose log10 probabilities the next `advance` needs."""
        for context in self._paths:
            for tokens, _ in self._places[self._at].readings:
                ids = context + tokens
                for start in range(len(tokens)):
                    yield ids[start : start + self._order]

    def advance(self, logs: dict[Ngram, float]) -> bool:
        """Extend the paths over one place and prune them. Return whether any places are left."""
        place = self._places[self._at]
        for tokens, reading in place.readings:
            cost, places = reading.cost, reading.places
            if self._at + places > len(self._places):  # it would join a word beyond the stretch
                continue
            reached = self._ahead[self._at + places]
            for context, (score, trail) in self._paths.items():
                ids, score = context + tokens, score - cost
                for start in range(len(tokens)):
                    score += logs[ids[start : start + self._order]]
                state = ids[len(tokens) :]
                if state not in reached or score > reached[state][0]:
                    reached[state] = score, (self._at, tokens, reading, trail)
        self._at += 1
        best = nlargest(_BEAM, self._ahead.pop(self._at).items(), lambda item: item[1][0])
        self._paths = {state: path for state, path in best if path[0] >= best[0][1][0] - _MARGIN}
        return self._at < len(self._places)

    def rivals(self) -> list[_Rivals]:
        """Return the best path's changes in text order, once the search has finished."""
        (_, trail), steps = next(iter(self._paths.values())), []
        while trail:
            at, tokens, reading, trail = trail
            steps.append((at, tokens, reading))
        steps.reverse()
        path = tuple(chain(self._first_context, *(tokens for _, tokens, _ in steps)))
        found, reach = [], self._order - 1
        stop = reach
        for at, tokens, chosen in steps:
            start, stop = stop, stop + len(tokens)
            if chosen.new:
                others = [
                    (path[start - reach : start] + ids + path[stop : stop + reach], reading)
                    for ids, reading in self._places[at].readings
                    if reading.new not in (None, chosen.new) and reading.places == chosen.places
                ]
                span = self._places[at].start, self._places[at + chosen.places - 1].end
                found.append(_Rivals(*span, chosen.new, others))
        return found
