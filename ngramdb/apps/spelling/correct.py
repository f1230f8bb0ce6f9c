"""Mending the spelling of texts, by a beam search through the ways of reading each word.

Each line becomes a lattice: a row of places, each with its readings. The lattices are searched side
by side, so that the model is asked about n-grams in batches. So are the stretches of a long one,
which overlap by enough for their paths to agree where they meet.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from heapq import nlargest
from itertools import chain, islice, pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np
import regex

from ngramdb._util.arrays import log10s
from ngramdb._util.progress import check_deadline
from ngramdb.apps.spelling.known_words import LEAST_LOG10, WORD, TrustedWords
from ngramdb.apps.spelling.readings import Setting, Speller, Spelling
from ngramdb.batch.jobs import AddColumn, AddedColumns, Job, Started, Task, run
from ngramdb.errors import InputError, ModelError
from ngramdb.files.corpus import Item, Texts, as_many, texts_in
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.protocol import LanguageModel
from ngramdb.results import Correction, Edit, Written
from ngramdb.settings import Resources, StrPath
from ngramdb.text.spacing import TITLES
from ngramdb.text.symbols import NO_ID, START, START_ID, STOP, STOP_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.text.tokenizer import Text
from ngramdb.text.windows import Ngram

_ALTERNATIVES = 3
_BEAM = 6  # the most paths that are kept at each place
_MARGIN = 4.0  # in log10: a path that is further behind the best is dropped
_SEARCHES_AT_ONCE = 200
_STRETCH = 100  # the places that one search decides
_SETTLING = 8  # it reads this many more on either side, besides the length of an n-gram
_LONGEST_WORD = 40
_FEWEST_IN_HEADLINE = 3  # words
_USUAL_SLIPS = 0.03  # the share of mistyped words for which the costs were chosen

_LINE = re.compile(r"[^\r\n]+")
_RUN = regex.compile(r"\S+")
# Words, perhaps joined by dashes or a comma, amid punctuation. Numbers and addresses are not.
_PROSE = regex.compile(rf"[^\w@#/\\<$]*+{WORD.pattern}(?:[-–—,;]++{WORD.pattern})*+[^\w@/\\>]*+")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}:][\p{P}\s]*$|[\"“‘«]$")
_TITLE = regex.compile(rf"\b(?:\p{{Lu}}|(?i:{'|'.join(TITLES)}))\.\s$")  # or an initial
_CAPITAL_AHEAD = regex.compile(r" \p{Lu}\p{Ll}")

Search = Iterator[list[Ngram]]  # it yields the n-grams whose scores it needs in order to go on
Trail = tuple[int, Ngram, Spelling, "Trail"] | None  # a path's places and readings, last first


class Place(NamedTuple):
    """A span of the typed text, and the ways in which it can be read, each with its tokens' ids."""

    start: int
    end: int
    readings: list[tuple[Ngram, Spelling]]


def corrections(handle: ModelHandle, texts: Texts) -> Iterator[Correction]:
    """Return a lazy iterator of the texts' corrections."""
    return run(_task(handle), as_many(texts))


def write_corrections(
    handle: ModelHandle, texts: Texts, out: StrPath, add_column: AddColumn = (), **output: Any
) -> Written:
    """Write rows with their corrected text added."""
    from ngramdb.batch.running import write  # a short command starts without it

    added = AddedColumns.parse(add_column, {"corrected": "corrected"}, Correction)
    job = Job("correcting", partial(_start, handle), added)
    return write(job, texts, out, handle.guard(), **output)


@contextmanager
def _start(handle: ModelHandle, _threads: int) -> Iterator[Started]:
    with handle.pinned() as pinned:
        yield Started(_task(pinned), pinned.version)


def _task(handle: ModelHandle) -> Task[Correction]:
    return Task(partial(_correct_batch, handle.for_job(0, Resources.of())))


def _correct_batch(handle: ModelHandle, items: Sequence[Item]) -> list[Correction]:
    with handle.open() as model:
        return _corrected(model, texts_in(items))


def _corrected(model: LanguageModel, texts: Sequence[Text]) -> list[Correction]:
    """Return each text with its spelling mended. Each line is corrected by itself."""
    if not model.tokenizer.has_words:
        raise ModelError(
            "correct chooses among whole words, and this model's tokens are characters or "
            "subwords; build a store with the words tokenizer"
        )
    strings = [text for text in texts if isinstance(text, str)]
    if len(strings) < len(texts):
        raise InputError("correct takes text as it was typed, not a list of tokens")
    edits: list[list[Edit]] = [[] for _ in strings]
    logs: dict[Ngram, float] = {}
    searches = (
        _search(text, places, span, model.order, logs, found)
        for text, found in zip(strings, edits, strict=True)
        for places, span in _stretches(model, text)
    )
    while some := list(islice(searches, _SEARCHES_AT_ONCE)):
        for asked in zip_longest(*some, fillvalue=()):
            check_deadline()
            logs.clear()  # keeping scores from one step to the next costs more than asking again
            if ngrams := list(set(chain(*asked))):
                logs.update(zip(ngrams, _log10s(model, ngrams), strict=True))
    return list(map(_applied, strings, edits))


def _stretches(model: LanguageModel, text: str) -> Iterator[tuple[list[Place], range]]:
    """Yield the places that each search reads, and the span of the text that it decides."""
    times, reach = Counter(WORD.findall(text.lower())), model.order + _SETTLING
    recurring = {word for word in times if times[word] > 1}
    for line in _LINE.finditer(text):
        places = model.derived(Lattices).places(text, *line.span(), recurring)
        starts = range(0, max(len(places) - reach, 1), _STRETCH)
        for start, stop in pairwise([*starts, len(places) - 1]):
            span = range(places[start].start, places[stop].start)
            yield places[max(start - reach, 0) : stop + reach], span


def _search(
    text: str,
    places: list[Place],
    span: range,
    order: int,
    logs: dict[Ngram, float],
    edits: list[Edit],
) -> Search:
    """Add to `edits` the changes that the likeliest path through some places makes in a span.

    After each yield, `logs` must have the log10 probabilities of the n-grams that were yielded.
    """
    opening = ((NO_ID,) * order + (START_ID,))[2:]
    # For each place, the score and the trail of the best path to each context.
    ahead: dict[int, dict[Ngram, tuple[float, Trail]]] = defaultdict(dict)
    ahead[0][opening] = 0.0, None
    for at, place in enumerate(places):
        best = nlargest(_BEAM, ahead.pop(at).items(), lambda item: item[1][0])
        paths = [(context, *path) for context, path in best if path[0] >= best[0][1][0] - _MARGIN]
        yield [
            (context + tokens)[start : start + order]
            for tokens, _ in place.readings
            for start in range(len(tokens))
            for context, _, _ in paths
        ]
        for tokens, reading in place.readings:
            reached, cost, size = ahead[at + reading.places], reading.cost, len(tokens)
            for context, score, trail in paths:
                ids, score = context + tokens, score - cost
                for start in range(size):
                    score += logs[ids[start : start + order]]
                state = ids[size:]
                if state not in reached or score > reached[state][0]:
                    reached[state] = score, (at, tokens, reading, trail)

    _, trail = max(ahead[len(places)].values(), key=lambda path: path[0])
    steps: list[tuple[int, Ngram, Spelling]] = []
    while trail:
        steps.insert(0, trail[:3])
        trail = trail[3]
    path, stop = tuple(chain(opening, *(tokens for _, tokens, _ in steps))), len(opening)
    for at, tokens, chosen in steps:
        start, stop = stop, stop + len(tokens)
        first, last = places[at].start, places[at + chosen.places - 1].end
        if chosen.new and first in span:
            before, after = path[start - order + 1 : start], path[stop : stop + order - 1]
            rivals = [
                (str(other.new), other.cost, _ngrams(before + ids + after, order))
                for ids, other in places[at].readings
                if other.new not in (None, chosen.new) and other.places == chosen.places
            ]
            yield [ngram for _, _, ngrams in rivals for ngram in ngrams]
            rivals.sort(key=lambda rival: rival[1] - sum(logs[ngram] for ngram in rival[2]))
            alternatives = [new for new, _, _ in rivals[:_ALTERNATIVES]]
            edits.append(Edit(first, last, text[first:last], chosen.new, alternatives))


def _ngrams(ids: Ngram, order: int) -> list[Ngram]:
    return [ids[start : start + order] for start in range(len(ids) - order + 1)]


def _log10s(model: LanguageModel, ngrams: list[Ngram]) -> list[float]:
    """Return the log10 probability of each n-gram's last token."""
    windows = np.array(ngrams, np.int32).T.copy()
    # A sentence that starts within a line starts for certain, and with nothing before it.
    starts = windows == START_ID
    windows[:-1][np.logical_or.accumulate(starts[:0:-1])[::-1]] = NO_ID
    windows[-1, starts[-1]] = STOP_ID
    logs = np.maximum(log10s(model.probabilities(windows)[0]), LEAST_LOG10)
    return list(np.where(starts[-1], 0.0, logs).tolist())


def _applied(text: str, found: list[Edit]) -> Correction:
    """Return the correction that results from making some edits to a text."""
    pieces, edits, done = [], [], 0
    for edit in sorted(found, key=lambda edit: edit.start):
        if edit.start >= done:  # or else two words were joined across the edge of a stretch
            pieces += [text[done : edit.start], edit.new]
            done = edit.end
            if edit.new != edit.old:
                edits.append(edit)
    return Correction(text, "".join(pieces) + text[done:], edits)


class Lattices:
    """A builder of lattices from typed lines, for one model."""

    def __init__(self, model: LanguageModel) -> None:
        self._tokenizer, self._vocabulary = model.tokenizer, model.vocabulary
        self._reader, self._ids = Speller(model), dict[tuple[str, ...], Ngram]()
        # A small model takes many of the words that it lacks for slips.
        self._usual_slips = max(_USUAL_SLIPS, model.derived(TrustedWords).main.unseen_share)

    def places(self, text: str, start: int, end: int, recurring: Container[str]) -> list[Place]:
        """Return the lattice of the line `text[start:end]`, with a last place for its end.

        `recurring` holds the words that the text has more than once, in lower case.
        """
        pieces = list(self._pieces(text, start, end))
        usual = _usual_setting([text[first:last] for first, last, is_word in pieces if is_word])
        spans: list[tuple[int, int, list[Spelling]]] = []
        words: list[list[Spelling]] = []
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
                is_opening = _opens_sentence(before)
                if is_opening and previous and typed[0].isupper():  # the model may start afresh
                    spans.append((first, first, [Spelling(()), Spelling((STOP, START))]))
                setting = Setting.OPENING if is_opening and usual is Setting.INSIDE else usual
                if setting is Setting.OPENING and _CAPITAL_AHEAD.match(text, last, end):
                    setting = Setting.BEFORE_CAPITAL
                words.append([*self._reader.readings(typed, setting, typed.lower() in recurring)])
                spans.append(previous := (first, last, words[-1]))
            elif tokens := self._fixed_tokens(typed):
                spans.append((first, last, [Spelling(tokens)]))
        self._allow_for_slips(words)
        # A line that stops at a word may be unfinished, so its end says nothing about that word.
        is_open = bool(pieces) and pieces[-1][2]
        return self._with_ids([*spans, (end, end, [Spelling(() if is_open else (STOP,))])])

    def _allow_for_slips(self, words: list[list[Spelling]]) -> None:
        """Raise the cost of keeping each word of a line, if the others have more slips than usual.

        Someone who misspells several words is that many times likelier to misspell another.
        """
        misspelt = list(map(self._reader.is_misspelt, words))
        found, usual = sum(misspelt), self._usual_slips * len(words)
        for readings, own in zip(words, misspelt, strict=True):
            if (times := (1 + found - own) / (1 + usual)) > 1:
                readings[0] = readings[0]._replace(cost=readings[0].cost + math.log10(times))

    def _with_ids(self, spans: list[tuple[int, int, list[Spelling]]]) -> list[Place]:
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
        for found in _RUN.finditer(text, start, end):
            done = found.start()
            if len(found[0]) <= 4 * _LONGEST_WORD and self._has_words(found[0]):
                for word in WORD.finditer(text, *found.span()):
                    if _is_correctable(word[0]):
                        if done < word.start():
                            yield done, word.start(), False
                        yield *word.span(), True
                        done = word.end()
            if done < found.end():
                yield done, found.end(), False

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
    is_first = not any(map(str.isalnum, before))
    return is_first or bool(_SENTENCE_END.search(before) and not _TITLE.search(before))


def _is_correctable(word: str) -> bool:
    """Return whether a word is not too long, and is in lower case, capitalised or in capitals.

    A word in mixed case, such as `iPhone`, is meant as it stands.
    """
    return len(word) <= _LONGEST_WORD and (word[1:] == word[1:].lower() or word.isupper())
