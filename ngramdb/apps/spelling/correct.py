"""Mending the spelling of texts, by a beam search through the ways of reading each word.

The lattices are searched side by side, so that the model is asked about n-grams in batches. So are
the stretches of a long one, which overlap by enough for their paths to agree where they meet.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import regex

from ngramdb._util.arrays import log10s
from ngramdb._util.progress import check_deadline
from ngramdb.apps.spelling.lexicon import LEAST_LOG10, WORD, TrustedWords
from ngramdb.apps.spelling.readings import Reading, Setting, WordReader
from ngramdb.errors import InputError, ModelError
from ngramdb.lm.protocol import LanguageModel
from ngramdb.results import Correction, Edit
from ngramdb.text.spacing import TITLES
from ngramdb.text.symbols import NO_ID, START, START_ID, STOP, STOP_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.text.tokenizer import Text
from ngramdb.text.windows import Ngram

_RUN = regex.compile(r"\S+")
# Words, perhaps joined by dashes or a comma, amid punctuation. Numbers and addresses are not.
_PROSE = regex.compile(rf"[^\w@#/\\<$]*+{WORD.pattern}(?:[-–—,;]++{WORD.pattern})*+[^\w@/\\>]*+")
_LONGEST_WORD = 40
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}:][\p{P}\s]*$|[\"“‘«]$")
_TITLE = regex.compile(rf"\b(?:\p{{Lu}}|(?i:{'|'.join(TITLES)}))\.\s$")  # or an initial
_FEWEST_IN_HEADLINE = 3  # words
_CAPITAL_AHEAD = regex.compile(r" \p{Lu}\p{Ll}")
_USUAL_SLIPS = 0.03  # the share of mistyped words for which the costs were chosen


class Place(NamedTuple):
    """A span of the typed text, and the ways in which it can be read, each with its tokens' ids."""

    start: int
    end: int
    readings: list[tuple[Ngram, Reading]]


class Lattices:
    """A builder of lattices from typed lines, for one model."""

    def __init__(self, model: LanguageModel) -> None:
        self._tokenizer, self._vocabulary = model.tokenizer, model.vocabulary
        self._reader, self._ids = WordReader(model), dict[tuple[str, ...], Ngram]()
        # A small model takes many of the words that it lacks for slips.
        self._usual_slips = max(_USUAL_SLIPS, model.derived(TrustedWords).main.unseen_share)

    def places(self, text: str, start: int, end: int, recurring: Container[str]) -> list[Place]:
        """Return the lattice of the line `text[start:end]`, with a last place for its end.

        `recurring` holds the words that the text has more than once, in lower case.
        """
        pieces = list(self._pieces(text, start, end))
        usual = _usual_setting([text[first:last] for first, last, is_word in pieces if is_word])
        spans: list[tuple[int, int, list[Reading]]] = []
        words: list[list[Reading]] = []
        previous, setting = None, usual  # the last word's span and setting
        for first, last, is_word in pieces:
            check_deadline()
            typed = text[first:last]
            if is_word:
                if previous and text[previous[1] : first] == " ":
                    both = text[previous[0] : last]
                    if _is_correctable(both.replace(" ", "")):
                        previous[2].extend(self._reader.joined(both, setting))
                before = text[max(start, first - 12) : first]
                is_opening = not any(map(str.isalnum, before)) or _opens_sentence(before)
                if is_opening and previous and typed[0].isupper():  # the model may start afresh
                    spans.append((first, first, [Reading(()), Reading((STOP, START))]))
                setting = Setting.OPENING if is_opening and usual is Setting.INSIDE else usual
                if setting is Setting.OPENING and _CAPITAL_AHEAD.match(text, last, end):
                    setting = Setting.BEFORE_CAPITAL
                words.append(
                    list(self._reader.readings(typed, setting, typed.lower() in recurring))
                )
                spans.append(previous := (first, last, words[-1]))
            elif tokens := self._fixed_tokens(typed):
                spans.append((first, last, [Reading(tokens)]))
        self._allow_for_slips(words)
        # A line that stops at a word may be unfinished, so its end says nothing about that word.
        is_open = bool(pieces) and pieces[-1][2]
        return self._with_ids([*spans, (end, end, [Reading(() if is_open else (STOP,))])])

    def _allow_for_slips(self, words: list[list[Reading]]) -> None:
        """Raise the cost of keeping each word of a line, if the others have more slips than usual.

        Someone who misspells several words is that many times likelier to misspell another.
        """
        misspelt = list(map(self._reader.is_misspelt, words))
        found, usual = sum(misspelt), self._usual_slips * len(words)
        for readings, own in zip(words, misspelt, strict=True):
            if (times := (1 + found - own) / (1 + usual)) > 1:
                readings[0] = readings[0]._replace(cost=readings[0].cost + math.log10(times))

    def _with_ids(self, spans: list[tuple[int, int, list[Reading]]]) -> list[Place]:
        """Return spans with their readings as places, looking all new tokens up at once."""
        ids = self._ids
        used = {each.tokens for _, _, readings in spans for each in readings}
        if new := [tokens for tokens in used if tokens not in ids]:
            found = iter(abs(self._vocabulary.encode(list(chain(*new)))).tolist())
            ids.update({tokens: tuple(islice(found, len(tokens))) for tokens in new})
        return [
            Place(start, end, [(ids[each.tokens], each) for each in readings])
            for start, end, readings in spans
        ]

    def _pieces(self, text: str, start: int, end: int) -> Iterator[tuple[int, int, bool]]:
        """Yield the start and end of each piece of a line, and whether it is a word to check."""
        for run in _RUN.finditer(text, start, end):
            done = run.start()
            if len(run[0]) <= 4 * _LONGEST_WORD and self._has_words(run[0]):
                for word in WORD.finditer(text, *run.span()):
                    if _is_correctable(word[0]):
                        if done < word.start():
                            yield done, word.start(), False
                        yield *word.span(), True
                        done = word.end()
            if done < run.end():
                yield done, run.end(), False

    def _has_words(self, run: str) -> bool:
        """Return whether to look for words to correct in a run of non-space characters.

        A run that the model knows whole is left alone: a tokenizer that splits only at spaces may
        know `mat.` as it stands, but not `mat`.
        """
        if WORD.fullmatch(run):
            return True
        tokens = self._tokenizer.tokens(run)
        known = len(tokens) == 1 and self._vocabulary.encode_few(tokens) != (UNKNOWN_ID,)
        return not known and bool(_PROSE.fullmatch(run))

    def _fixed_tokens(self, typed: str) -> tuple[str, ...]:
        """Return the tokens of a piece that is never corrected, such as a number or punctuation.

        Punctuation that the model lacks is left out, since it would only hide the context.
        """
        tokens = self._tokenizer.tokens(typed)
        return tuple(
            token if id != UNKNOWN_ID else UNKNOWN
            for token, id in zip(tokens, self._vocabulary.encode_few(tokens), strict=True)
            if id > STOP_ID or any(map(str.isalnum, token))
        )


def _usual_setting(words: list[str]) -> Setting:
    """Return the setting of a line's words, leaving aside where its sentences start."""
    if len(words) > 1 and all(map(str.isupper, words)):
        return Setting.SHOUTING
    is_headline = len(words) >= _FEWEST_IN_HEADLINE and all(word[0].isupper() for word in words)
    return Setting.OPENING if is_headline else Setting.INSIDE


def _opens_sentence(before: str) -> bool:
    """Return whether a word starts a sentence or a quotation, given the text just before it."""
    return bool(_SENTENCE_END.search(before)) and not _TITLE.search(before)


def _is_correctable(word: str) -> bool:
    """Return whether a word is not too long, and is in lower case, capitalised or in capitals.

    A word in mixed case, such as `iPhone`, is meant as it stands.
    """
    return len(word) <= _LONGEST_WORD and (word[1:] == word[1:].lower() or word.isupper())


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


_LINE = re.compile(r"[^\r\n]+")


def correct_batch(model: LanguageModel, texts: Sequence[Text]) -> list[Correction]:
    """Return each text with its spelling mended. Each line is corrected by itself."""
    if not model.tokenizer.has_words:
        raise ModelError(
            "correct chooses among whole words, and this model's tokens are characters or "
            "subwords; build a store with the words tokenizer"
        )
    strings = [text for text in texts if isinstance(text, str)]
    if len(strings) < len(texts):
        raise InputError("correct takes text as it was typed, not a list of tokens")
    lattices = model.derived(Lattices)
    lines = [(n, line) for n, text in enumerate(strings) for line in _LINE.finditer(text)]
    recurring = list(map(_recurring, strings))
    places = (lattices.places(line.string, *line.span(), recurring[n]) for n, line in lines)
    found = best_changes(model, places)
    changes: list[list[Change]] = [[] for _ in strings]
    for (number, _), more in zip(lines, found, strict=True):
        changes[number] += more
    return list(map(_applied, strings, changes))


def _recurring(text: str) -> set[str]:
    """Return the words that a text has more than once, in lower case."""
    return {word for word, times in Counter(WORD.findall(text.lower())).items() if times > 1}


def _applied(text: str, changes: list[Change]) -> Correction:
    """Return the correction that results from making some changes, in order, to a text."""
    pieces, done = [], 0
    for start, end, new, _ in changes:
        pieces += [text[done:start], new]
        done = end
    edits = [Edit(start, end, text[start:end], new, others) for start, end, new, others in changes]
    edits = [edit for edit in edits if edit.new != edit.old]
    return Correction(text, "".join(pieces) + text[done:], edits)
