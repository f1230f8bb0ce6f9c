"""Word lattices: a typed line as a row of places, each with the ways in which it can be read."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import regex

from ngramdb._util.deadline import check_deadline
from ngramdb.counting.windows import Ngram
from ngramdb.lm.protocol import LanguageModel
from ngramdb.spelling.channel import RUN_TOGETHER, SPLIT
from ngramdb.spelling.lexicon import WORD, Lexicon, folded
from ngramdb.tokens.symbols import STOP_ID, UNKNOWN_ID

_RUN = regex.compile(r"\S+")
# Words, perhaps joined by dashes or a comma, amid punctuation. Numbers and addresses are not.
_PROSE = regex.compile(rf"[^\w@#/\\<$]*+{WORD.pattern}(?:[-–—,;]++{WORD.pattern})*+[^\w@/\\>]*+")
_LONGEST_WORD = 40

# An unknown word costs this, and a part of what its letters do: names are spelled more freely than
# the words that the model knows. These three were chosen on books that the benchmark leaves out.
_NEW_WORD, _TRUST_IN_LETTERS = 3.8, 0.5
_REAL_WORD = 0.8  # slips that make another word are rarer than the channel alone would have it
_NAME_BONUS = 1.5  # for an unknown word with a capital
_NO_NAME = 1.2  # for one without, where the model has seen that names have capitals
_OTHER_CASE = 1.0
_FIRST_PLACES = 2  # in a line: a capital there may be the sentence's, after a quotation mark


class Reading(NamedTuple):
    """One way to read a place of a typed line: the ids of its tokens, and the cost of the slip.

    `new` is the text to put there, or None if it stays. `places` is 2 if the reading joins this
    place with the next.
    """

    ids: Ngram
    cost: float = 0.0
    new: str | None = None
    places: int = 1


class Place(NamedTuple):
    """A span of the typed text, and the ways in which it can be read."""

    start: int
    end: int
    readings: list[Reading]


class Lattices:
    """A builder of lattices from typed lines, which caches each word's readings for one model."""

    def __init__(self, model: LanguageModel) -> None:
        self._tokenizer, self._vocabulary = model.tokenizer, model.vocabulary
        self._lexicon = Lexicon(model)
        self._readings = lru_cache(100_000)(self._word_readings)

    def places(self, text: str, start: int, end: int) -> list[Place]:
        """Return the lattice of the line `text[start:end]`, with a last place for `</s>`."""
        places: list[Place] = []
        previous = None
        for first, last, is_word in self._pieces(text, start, end):
            check_deadline()
            typed = text[first:last]
            if is_word:
                opening = previous is None and len(places) < _FIRST_PLACES
                if previous and text[previous.end : first] == " ":
                    previous.readings.extend(self._joined_readings(text[previous.start : last]))
                previous = Place(first, last, list(self._readings(typed, opening)))
                places.append(previous)
            elif ids := self._fixed_ids(typed):
                places.append(Place(first, last, [Reading(ids)]))
        return [*places, Place(end, end, [Reading((STOP_ID,))])]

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

    def _fixed_ids(self, typed: str) -> Ngram:
        """Return the ids of a piece that is never corrected, such as a number or punctuation.

        Punctuation that the model lacks is left out, since it would only hide the context.
        """
        tokens = self._tokenizer.tokens(typed)
        ids = self._vocabulary.encode_few(tokens)
        pairs = zip(tokens, ids, strict=True)
        return tuple(id for token, id in pairs if id > STOP_ID or any(map(str.isalnum, token)))

    def _word_readings(self, typed: str, opening: bool) -> list[Reading]:
        """Return a typed word's readings: first as it stands, then as near words or two words.

        `opening` says that the word starts its line, where a capital is no sign of a name.
        """
        lexicon, word = self._lexicon, self._folded(typed)
        if word in lexicon.forms:
            readings, extra = [self._reading([word], typed, 0.0)._replace(new=None)], _REAL_WORD
        else:
            # `<unk>` says how well a new word fits here, and the letters say which one it is.
            cost = (
                _NEW_WORD
                + lexicon.unknown_log10
                - _TRUST_IN_LETTERS * lexicon.new_words.log10_prob(word)
            )
            if typed[0].isupper() and not opening and (not typed.isupper() or len(typed) < 6):
                cost -= _NAME_BONUS
            elif typed.islower() and lexicon.is_cased:
                cost += _NO_NAME
            readings, extra = [Reading((UNKNOWN_ID,), cost)], 0.0
        if len(word) > 1:
            for meant, cost in lexicon.near(word):
                readings.append(self._reading([meant], typed, cost + extra))
        for cut in range(1, len(word)):
            if word[:cut] in lexicon.forms and word[cut:] in lexicon.forms:
                parts = [word[:cut], word[cut:]]
                readings.append(self._reading(parts, typed, RUN_TOGETHER + extra))
        return readings

    def _joined_readings(self, typed: str) -> list[Reading]:
        """Return a list with the reading of two typed words as one known word, if there is one."""
        whole = typed.replace(" ", "")
        if not _is_correctable(whole) or (word := self._folded(whole)) not in self._lexicon.forms:
            return []
        return [self._reading([word], whole, SPLIT)._replace(places=2)]

    def _reading(self, words: list[str], typed: str, cost: float) -> Reading:
        """Return the reading of `typed` as some known words, written in the case that was typed.

        A word that the model lacks in that case is read as its likeliest form, at an extra cost.
        """
        new, ids = _in_case_of(typed, " ".join(words)), []
        for word, written in zip(words, new.split(" "), strict=True):
            forms = self._lexicon.forms[word]
            id = forms.get(self._tokenizer.spell(written))
            if id is None:
                id, cost = next(iter(forms.values())), cost + _OTHER_CASE / len(words)
            ids.append(id)
        return Reading(tuple(ids), cost, new.replace("'", "’") if "’" in typed else new)

    def _folded(self, typed: str) -> str:
        """Return a typed word in the form in which the lexicon lists words."""
        return folded(self._tokenizer.spell(typed))


def _is_correctable(word: str) -> bool:
    """Return whether a word is not too long, and is in lower case, capitalised or in capitals.

    A word in mixed case, such as `iPhone`, is meant as it stands.
    """
    return len(word) <= _LONGEST_WORD and (word[1:] == word[1:].lower() or word.isupper())


def _in_case_of(typed: str, text: str) -> str:
    """Return `text` in capitals or capitalised if `typed` is, and otherwise unchanged."""
    if len(typed) > 1 and typed.isupper():
        return text.upper()
    return text[0].upper() + text[1:] if typed[0].isupper() else text
