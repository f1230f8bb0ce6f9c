"""Word lattices: a typed line as a row of places, each with the ways in which it can be read."""

import math
from collections.abc import Container, Iterator
from itertools import chain, islice
from typing import NamedTuple

import regex

from ngramdb._util.deadline import check_deadline
from ngramdb.counting.windows import Ngram
from ngramdb.lm.protocol import LanguageModel
from ngramdb.spelling.lexicon import WORD
from ngramdb.spelling.readings import Reading, Setting, WordReader
from ngramdb.spelling.trust import TrustedWords
from ngramdb.tokens.spacing import TITLES
from ngramdb.tokens.symbols import START, STOP, STOP_ID, UNKNOWN, UNKNOWN_ID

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
