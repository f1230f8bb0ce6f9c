"""Turning a model's likeliest whole words into edits at an editor's caret.

A finder gives the words that may follow the sentence so far, which is text and ends in any space
that comes before the word. Its `tokenizer` is what splits text into its words.
"""

import heapq
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import regex

from ngramdb._util.arrays import Array
from ngramdb._util.progress import check_deadline
from ngramdb.apps.spelling.known_words import TrustedWords
from ngramdb.apps.spelling.readings import in_case_of
from ngramdb.apps.typography import STRAIGHT_QUOTES, Typography, ends_in_opening
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.predict import TYPO_ODDS, Ranking, in_any_case, one_edit_away
from ngramdb.lm.protocol import LanguageModel, last
from ngramdb.results import Prediction, Suggestion
from ngramdb.text.normalizing import folded
from ngramdb.text.places import token_places
from ngramdb.text.spacing import TITLES, runs_together
from ngramdb.text.symbols import RESERVED, START, STOP_ID, UNKNOWN_ID, is_word
from ngramdb.text.tokenizer import Words

_CURLED = re.compile("[“”„«»‘]")
_WORD_PART = regex.compile(r"[\w'’\ufffd]+ ?")  # U+FFFD stands for a part of a character
_STEPS_PER_WORD = 60  # the search gives up after so many tokens for each word wanted
_BRANCHES = 12
_LONGEST_WORD = 100  # bytes

_CLUSTER = regex.compile(r"\X")
_LINE_START = regex.compile(r"(?r)[\n\r\u2028\u2029]")
# A full stop needs a space after it, to tell it from that in a number or an address. A sentence
# often goes on after a quoted question.
_SENTENCE_END = regex.compile(
    r"(?r)(?P<word>[\w.]{0,20})(?:(?:\.[\p{Pe}\p{Pf}\"']*|[!?])\s|[\p{Sentence_Terminal}--[.!?]][\p{Pe}\p{Pf}]*+)",
    regex.V1,
)
_ABBREVIATION = regex.compile(r"(?:\p{Lu}\p{Ll}{0,3}|\p{L}|(?:\p{L}{1,2}\.)+\p{L}|mrs?|dr|vs)\.\s")
_REST_OF_WORD = regex.compile(r"(?:['’]?[\w--_]+)*", regex.V1)
_NEXT_WORD = regex.compile(r" *(\w[\w'’]*|\S)")
_LETTER = regex.compile(r"\w")
_ADDRESS = regex.compile(r"(?r)(?:@|(?<!\S)#|://|www\.)[!-~]*\Z")  # or a tag
_RUN = regex.compile(r"(?r)\S*\Z")
_DOTTED = regex.compile(r"(\p{L}\.\p{L}{1,2})\.\s$")
_SHOUTING = regex.compile(r"(?r)\b\p{Lu}{2,} \p{Lu}{3,} ?$")
_LAST_LETTER = regex.compile(r"(?r)\p{L}")

_REACH = 400  # characters on either side of the caret that can matter
_SPARE = 2  # words asked for beyond those wanted, since some turn out to change nothing
_UNLIKELY = 1e-5  # if no completion is likelier than this, the word may have been mistyped
_UNKNOWN_WORD = 1e-9  # stands for the probability of a typed word that no known one starts with
_ABBREVIATION_SHARE = 0.2  # it ends a sentence less than this share as often as other full stops do


def suggest(handle: ModelHandle, text: str, caret: int, k: int) -> list[Suggestion]:
    """Return the k best ways to go on typing at a place in a text, no two with the same result."""
    with handle.open() as model:
        return _Caret(handle, model, text, caret, k).suggestions()[:k]


class _Caret:
    """A place in a text, never inside a cluster of characters, and the suggestions for it."""

    def __init__(self, handle: ModelHandle, model: LanguageModel, text: str, place: int, k: int):
        self.model, self.text, self.k = model, text, k
        self.finder: _TokenFinder | _PieceFinder = (
            model.derived(_TokenFinder)
            if model.tokenizer.has_words
            else model.derived(_PieceFinder)
        )
        self.typography = Typography(handle, self.finder.tokenizer, model.derived(_kept_habits))
        self.place = self.word_end = place = _cluster_bounds(text, place)[1]
        self.before, self.after = _line_before(text, place), text[place : place + _REACH]
        if not runs_together(text[place - 1 : place], text[place - 1 : place]):
            rest = _REST_OF_WORD.match(self.after)
            self.word_end = _cluster_bounds(text, place + (rest.end() if rest else 0))[1]

    def suggestions(self) -> list[Suggestion]:
        """Return at least the k best suggestions, best first."""
        if _ADDRESS.match(self.before):
            return []
        starts = self._word_starts()
        found = [each for start in starts for each in self._in_word(start, "completion")]
        if not starts or not (found or _LETTER.match(self.text, self.place - 1)):
            return self._distinct(self._next_words(1.0, 0.0))
        typed = self.text[starts[0] : self.place]
        # The word may be finished. If so, what follows it is no likelier than the word itself.
        as_typed = (each.prob for each in found if folded(each.new) == folded(typed))
        finished = max(as_typed, default=0 if found else _UNKNOWN_WORD)
        is_doubtful = len(found) < 2 or max(each.prob for each in found) < _UNLIKELY
        if is_doubtful and not any(map(str.isdigit, typed)):
            found += self._in_word(starts[0], "mend")
        found = self._distinct(found)
        least = found[self.k - 1].prob if len(found) >= self.k else 0.0  # to get into the list
        if finished > least and self.word_end == self.place:
            return self._distinct([*found, *self._next_words(finished, least)])
        return found

    def _word_starts(self) -> list[int]:
        """Return where the word being typed may start, or nothing if the caret follows no word.

        A mark after a word, as in `don'`, may turn out to be a part of it. Where the tokenizer
        leaves punctuation on its words, a word may also start after that.
        """
        found = _RUN.search(self.before)
        if not found or not (run := found[0]):
            return []
        if run.isascii() and run.isalpha():  # the commonest case, which needs no tokenizer
            return [self.place - len(run)]
        tokenizer = self.finder.tokenizer
        chunk, _ = tokenizer.encode(run)
        tokens = [chunk.tokens[index] for index in chunk.indices.tolist()]
        starts = token_places(tokenizer, run, chunk)[0].tolist() if len(tokens) > 1 else [0]
        words = [
            start for start, token in zip(starts[-2:], tokens[-2:], strict=False) if is_word(token)
        ]
        places = [self.place - len(run) + start for start in words[-1:]]
        if words and not run[words[-1]].isalnum():
            letter = next((n for n, each in enumerate(run) if each.isalnum()), 0)
            places.append(self.place - len(run) + letter)
        return [
            each for each in dict.fromkeys(places) if _cluster_bounds(self.text, each)[0] == each
        ]

    def _distinct(self, found: Iterable[Suggestion]) -> list[Suggestion]:
        """Return suggestions best first, without those that only change the case of a word."""
        best: dict[tuple[int, int, str], Suggestion] = {}
        for each in sorted(found, key=lambda each: -each.prob):
            old, letters = self.text[each.start : each.end], folded(each.new)
            # Within a word, the word as it stands may well be the best way to go on.
            if letters != folded(old) or (each.new == old and each.end > self.place):
                best.setdefault((each.start, each.end, letters), each)
        return list(best.values())

    def _in_word(self, start: int, kind: str) -> Iterator[Suggestion]:
        """Yield completions or mends of the word that is being typed from `start` on."""
        finder, typed = self.finder, self.text[start : self.place]
        sentence = self._sentence(_line_before(self.text, start))
        find = finder.starting_with if kind == "completion" else finder.mistyped_as
        spelled = finder.tokenizer.spell(typed)
        for each in self._likeliest(sentence, lambda text, k: find(text, typed, k)):
            new = self._as_written(each.token, sentence)
            if folded(each.token).startswith(folded(spelled)):
                if kind == "mend":
                    continue
                new = _after_typed(typed, len(spelled), new)
            else:
                new = in_case_of(typed, new)
            yield Suggestion(start, self.word_end, new, kind, each.prob)

    def _next_words(self, share: float, least: float) -> Iterator[Suggestion]:
        """Yield the words that may be put at the caret, with a `share` of their probabilities.

        Those for which that comes to less than `least` are left out.
        """
        before, after, gap_between = self.before, self.after, self.typography.gap
        is_spaced = not before or before[-1].isspace()
        # Whether a space is to come decides whether a full stop has ended the sentence.
        letter = _LAST_LETTER.search(before)  # which stands for any word in its script
        gap = "" if is_spaced else gap_between(before, letter[0] if letter else "a")
        sentence = self._sentence(before + gap)
        next_word = found[1] if (found := _NEXT_WORD.match(after)) else ""
        with_marks = not is_spaced and bool(sentence.strip()) and not ends_in_opening(before)
        find = partial(self.finder.following, with_marks=with_marks)
        for each in self._likeliest(sentence, find):
            if share * each.prob < least:
                break
            new = self._as_written(each.token, sentence)
            if folded(new) != folded(next_word):
                if not is_spaced:
                    new = gap_between(before, new) + new
                if after[:1].isalnum():
                    new += gap_between(before + new, next_word)
                edges = len(before), len(before + new)
                if all(_cluster_bounds(before + new + after, edge)[0] == edge for edge in edges):
                    yield Suggestion(self.place, self.place, new, "next", share * each.prob)

    def _likeliest(
        self, sentence: str, find: Callable[[str, int], list[Prediction]]
    ) -> list[Prediction]:
        """Return the likeliest words after a sentence so far, given a function that finds k.

        To a model of words, `"` is the same whether it opens a quotation or closes one, and after a
        comma it mostly closes one. So the wording says which words fit an opening, and those that
        start a quoted sentence make up the number.
        """
        k = self.k + max(self.k // 2, _SPARE)
        found = find(sentence, k)
        if not (self.model.tokenizer.has_words and ends_in_opening(sentence)):
            return found
        mark, follows_comma = _readable(self.model, sentence[-1]), sentence[:-1].endswith(", ")
        if mark not in STRAIGHT_QUOTES or sentence.strip() == sentence[-1]:
            return found

        def fits(word: str) -> bool:
            opening, closing = self.typography.after_quote(mark, word)
            return bool((opening and not closing) if follows_comma else (opening or not closing))

        fitting = [each for each in found if fits(each.token)]
        if len(fitting) == len(found):
            return found
        least = fitting[-1].prob if fitting else 1.0
        return fitting + [Prediction(each.token, least * each.prob) for each in find(mark, k)]

    def _sentence(self, before: str) -> str:
        """Return the sentence so far as the model is best asked about it, given the line so far."""
        ends = (end for end in _SENTENCE_END.finditer(before) if not self._is_abbreviation(end[0]))
        sentence = before[next((end.end() for end in ends), 0) :]
        # After the last dot of `e.g.`, a model would expect a new sentence.
        sentence = _DOTTED.sub(r"\1 ", sentence)
        return sentence.lower() if _SHOUTING.match(sentence) else sentence

    def _is_abbreviation(self, ending: str) -> bool:
        """Return whether the model has seen sentences go on after a word and its full stop."""
        if not _ABBREVIATION.fullmatch(ending):
            return False
        word = ending.rstrip()
        if word.count(".") > 1 or word[:-1].lower() in TITLES:
            return True
        model, tokens = self.model, self.model.tokenizer.tokens(word)
        contexts = model.context_of([START, *tokens]), model.context_of(tokens[-1:])
        here, usually = (model.probability((*context, STOP_ID))[0] for context in contexts)
        is_initial = len(word) == 2 and word.isupper() and word != "I."
        return here <= usually if is_initial else here < _ABBREVIATION_SHARE * usually

    def _as_written(self, word: str, sentence: str) -> str:
        """Return a word with its usual capitals, or with the capital that starts a sentence."""
        if self.model.tokenizer.lowercase:
            word = self.typography.usual_spelling(word)
        if "’" in self.text and "'" not in self.text:
            word = word.replace("'", "’")
        if _SHOUTING.match(self.before):
            return word.upper()
        needs_capital = not any(map(str.isalnum, sentence)) and word[1:] == word[1:].lower()
        return word[0].title() + word[1:] if needs_capital else word


def _kept_habits(_model: LanguageModel) -> dict[type, Any]:
    """Return a place for a model's habits, so that they are fetched once for each commit."""
    return {}


def _line_before(text: str, place: int) -> str:
    """Return the line up to a place, as far back as can matter."""
    start = max(place - _REACH, 0)
    found = _LINE_START.search(text, start, place)
    return text[found.end() if found else start : place]


def _cluster_bounds(text: str, place: int) -> tuple[int, int]:
    """Return the bounds of the cluster that a place is in, or the place twice if it is a bound."""
    start = max(place - _REACH, 0)
    if not text[max(place - 1, 0) : place + 1].isascii() or text[place - 1 : place] == "\r":
        for cluster in _CLUSTER.finditer(text[start : place + _REACH]):
            if start + cluster.start() < place < start + cluster.end():
                return start + cluster.start(), start + cluster.end()
    return place, place


def _after_typed(typed: str, size: int, word: str) -> str:
    """Return a word whose first `size` characters were typed, keeping those and their capitals."""
    head, rest = word[:size], word[size:]
    if len(typed) > 1 and typed.isupper() and not head.isupper():
        return typed + in_case_of(typed, rest)
    if len(typed) == len(head):
        pairs = zip(typed, head, strict=True)
        typed = "".join(usual if usual.isupper() and key.islower() else key for key, usual in pairs)
    return typed + rest


def _readable(model: LanguageModel, text: str) -> str:
    """Return text with straight quotation marks for those that the model lacks, as editors curl."""

    def known(mark: re.Match[str]) -> str:
        if UNKNOWN_ID not in model.vocabulary.encode_few(model.tokenizer.tokens(mark[0])):
            return mark[0]
        return "'" if mark[0] == "‘" else '"'

    return _CURLED.sub(known, text)


class _TokenFinder:
    """A finder for a model whose tokens are words."""

    def __init__(self, model: LanguageModel) -> None:
        self._model, self.tokenizer = model, model.tokenizer
        self._doubts = model.derived(TrustedWords).doubts

    def starting_with(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        """Return the k likeliest words that start as typed, in any letter case, best first."""
        return self._ranking(sentence, k, False).starting_with(in_any_case(self.tokenizer, typed))

    def following(self, sentence: str, k: int, with_marks: bool) -> list[Prediction]:
        """Return the k likeliest next words, and punctuation marks if they are wanted."""
        return self._ranking(sentence, k, with_marks).starting_with([""])

    def mistyped_as(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        """Return the k likeliest words that start one slip away, with the slip's odds included."""
        slips = one_edit_away(self._model, in_any_case(self.tokenizer, typed))
        found = self._ranking(sentence, k, False).among(slips)
        return [Prediction(each.token, each.prob * TYPO_ODDS) for each in found]

    def _ranking(self, sentence: str, k: int, with_marks: bool) -> Ranking:
        def is_offered(token: str) -> bool:
            is_fit = token not in RESERVED if with_marks else is_word(token)
            return is_fit and not self._doubts(token)

        tokens = self.tokenizer.tokens(_readable(self._model, sentence))
        context = self._model.context_of([START, *tokens])
        return Ranking(self._model, context, None, k, is_offered)


class _PieceFinder:
    """A finder for a model whose tokens are characters or subwords. It mends no slips.

    A best-first search adds a token at a time. A word is finished with the probability that the
    next token starts something else: a space, a punctuation mark, or the sentence's end.
    """

    def __init__(self, model: LanguageModel) -> None:
        self._model, self.tokenizer = model, Words(model.tokenizer.lowercase)
        self._ids = model.vocabulary.ids
        tokens = model.vocabulary.decode(self._ids)
        self._spellings = [
            (token not in RESERVED and model.tokenizer.written(token)) or b"" for token in tokens
        ]
        self._places = {spelling: place for place, spelling in enumerate(self._spellings)}
        self._sorted = sorted(range(len(tokens)), key=self._spellings.__getitem__)
        self._goes_on = np.array(list(map(_continues_a_word, self._spellings)))
        self._after_a_space = np.flatnonzero(
            [each[:1] == b" " and _continues_a_word(each[1:] or b"a") for each in self._spellings]
        )

    def starting_with(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        # Any letters can go on in capitals here, so those are tried only if they were typed.
        forms = typed, typed.lower(), typed.capitalize()
        starts = {typed, *(start for form in forms for start in self.tokenizer.prefixes(form))}
        return self._search(sentence, [start.encode() for start in starts], k)

    def following(self, sentence: str, k: int, with_marks: bool) -> list[Prediction]:
        return self._search(sentence, [b""], k)

    def mistyped_as(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        return []

    def _search(self, sentence: str, starts: list[bytes], k: int) -> list[Prediction]:
        """Return the k likeliest words that have any of some starts, each in any case."""
        model, stripped = self._model, _readable(self._model, sentence.strip())
        context = model.context_of([START, *model.tokenizer.tokens(stripped)])
        has_space = sentence[-1:].isspace() and len(self._after_a_space) > 0
        gaps = [b" " * has_space] if stripped else [b"", b" "]
        # Each item is a path: minus its probability, its turn, its context, its bytes, and what
        # they must start with. A finished word has no context.
        turns = count()
        paths: list[tuple[float, int, tuple[int, ...] | None, bytes, bytes]] = [
            (-1.0, next(turns), context, b"", gap + start)
            for gap in gaps
            for start in sorted(starts)
        ]
        found: dict[str, float] = {}
        for _ in range(_STEPS_PER_WORD * (k + 1) + 4 * max(map(len, starts))):
            if not paths or len(set(map(folded, found))) >= k:
                break
            check_deadline()
            score, _, ids, spelled, wanted = heapq.heappop(paths)
            word = spelled.decode(errors="replace").strip()
            if ids is None:
                found[word] = found.get(word, 0) - score
                continue
            probabilities = model.distribution(ids)
            if spelled.startswith(wanted) and is_word(word) and "\ufffd" not in word:
                is_whole = spelled.endswith(b" ") or runs_together(word, word[-1])
                ending = 1.0 if is_whole else float(probabilities[~self._goes_on].sum())
                heapq.heappush(paths, (score * ending, next(turns), None, spelled, wanted))
                if is_whole:
                    continue
            for place in self._next_places(probabilities, spelled, wanted):
                longer = last((*ids, int(self._ids[place])), model.order - 1)
                path = longer, spelled + self._spellings[place], wanted
                heapq.heappush(paths, (score * float(probabilities[place]), next(turns), *path))
        ranked = sorted(found, key=found.__getitem__, reverse=True)
        return [Prediction(word, found[word]) for word in ranked if found[word]]

    def _next_places(self, probabilities: Array, spelled: bytes, wanted: bytes) -> list[int]:
        """Return the places in the vocabulary of the tokens that are worth adding to a word."""
        if len(spelled) > _LONGEST_WORD or (spelled.strip() and spelled.endswith(b" ")):
            return []
        rest = wanted[len(spelled) :]
        if rest in (b"", b" "):
            fitting = self._after_a_space if rest else np.flatnonzero(self._goes_on)
        else:
            place_of = partial(bisect_left, self._sorted, key=self._spellings.__getitem__)
            fitting = np.array(self._sorted[place_of(rest) : place_of(rest + b"\xff")], np.int64)
        best = fitting.take(np.argsort(-probabilities.take(fitting), kind="stable")[:_BRANCHES])
        shorter = (self._places.get(rest[:size]) for size in range(1, len(rest)))
        return [*(place for place in shorter if place is not None), *best.tolist()]


def _continues_a_word(spelling: bytes) -> bool:
    """Return whether a token's bytes can be a part of a word that has begun."""
    return bool(_WORD_PART.fullmatch(spelling.decode(errors="replace")))
