"""Turning a model's likeliest words into edits of an editor's text, with capitals and spaces."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import regex

from ngramdb.apps.spelling.readings import in_case_of
from ngramdb.apps.suggestions.caret import Caret, last_sentence
from ngramdb.apps.suggestions.likely_words import PieceFinder, TokenFinder, WordFinder, readable
from ngramdb.apps.suggestions.typography import (
    STRAIGHT_QUOTES,
    Spacer,
    UsualCapitals,
    usual_spelling,
)
from ngramdb.lm.habits import Habits, SomeHabit
from ngramdb.lm.protocol import LanguageModel
from ngramdb.results import Prediction, Suggestion
from ngramdb.text.normalizing import folded
from ngramdb.text.spacing import TITLES
from ngramdb.text.symbols import START, STOP_ID

_DOTTED = regex.compile(r"(\p{L}\.\p{L}{1,2})\.\s$")
_SHOUTING = regex.compile(r"(?r)\b\p{Lu}{2,} \p{Lu}{3,} ?$")
_LAST_LETTER = regex.compile(r"(?r)\p{L}")
_SPARE = 2  # words asked for beyond those wanted, since some turn out to change nothing
_UNLIKELY = 1e-5  # if no completion is likelier than this, the word may have been mistyped
_UNKNOWN_WORD = 1e-9  # stands for the probability of a typed word that no known one starts with
_ABBREVIATION_SHARE = 0.2  # it ends a sentence less than this share as often as other full stops do


def suggest(
    model: LanguageModel, habits: Habits, text: str, caret: int, k: int
) -> list[Suggestion]:
    """Return the k best ways to go on typing at a place in a text, no two with the same result."""
    finder: WordFinder = model.derived(TokenFinder if model.tokenizer.has_words else PieceFinder)
    fetched = model.derived(_fetched_habits)

    def habit(kind: type[SomeHabit]) -> list[SomeHabit]:
        if kind not in fetched:
            fetched[kind] = habits(kind)
        return fetched[kind]

    spacer = Spacer(finder.tokenizer, habit)
    return _Suggester(model, finder, habit, spacer, Caret.at(text, caret), k).suggestions()[:k]


def _fetched_habits(_model: LanguageModel) -> dict[type, list[Any]]:
    """Return a place for a model's habits, so that they are fetched once for each commit."""
    return {}


@dataclass
class _Suggester:
    """The maker of the suggestions for one caret."""

    model: LanguageModel
    finder: WordFinder
    habits: Habits
    spacer: Spacer
    caret: Caret
    k: int

    def suggestions(self) -> list[Suggestion]:
        """Return at least the k best suggestions, best first."""
        caret, starts = self.caret, self.caret.word_starts(self.finder.tokenizer)
        if caret.is_in_address:
            return []
        found = [each for start in starts for each in self._in_word(start, "completion")]
        if not starts or not (found or caret.follows_letter):
            return self._distinct(self._next_words(1.0, 0.0))
        typed = caret.text[starts[0] : caret.place]
        # The word may be finished. If so, what follows it is no likelier than the word itself.
        finished = max(
            (each.prob for each in found if folded(each.new) == folded(typed)), default=0
        )
        if not found:
            finished = _UNKNOWN_WORD
        is_doubtful = len(found) < 2 or max(each.prob for each in found) < _UNLIKELY
        if is_doubtful and not any(map(str.isdigit, typed)):
            found += self._in_word(starts[0], "mend")
        found = self._distinct(found)
        least = found[self.k - 1].prob if len(found) >= self.k else 0.0  # to get into the list
        if finished > least and caret.word_end == caret.place:
            return self._distinct([*found, *self._next_words(finished, least)])
        return found

    def _distinct(self, found: Iterable[Suggestion]) -> list[Suggestion]:
        """Return suggestions best first, without those that only change the case of a word."""
        best: dict[tuple[int, int, str], Suggestion] = {}
        for each in sorted(found, key=lambda each: -each.prob):
            old, letters = self.caret.text[each.start : each.end], folded(each.new)
            # Within a word, the word as it stands may well be the best way to go on.
            if letters != folded(old) or (each.new == old and each.end > self.caret.place):
                best.setdefault((each.start, each.end, letters), each)
        return list(best.values())

    def _in_word(self, start: int, kind: str) -> Iterator[Suggestion]:
        """Yield completions or mends of the word that is being typed from `start` on."""
        caret, finder = self.caret, self.finder
        typed = caret.text[start : caret.place]
        sentence = self._sentence(Caret(caret.text, start).before)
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
            yield Suggestion(start, caret.word_end, new, kind, each.prob)

    def _next_words(self, share: float, least: float) -> Iterator[Suggestion]:
        """Yield the words that may be put at the caret, with a `share` of their probabilities.

        Those for which that comes to less than `least` are left out.
        """
        caret, before = self.caret, self.caret.before
        is_spaced = not before or before[-1].isspace()
        # Whether a space is to come decides whether a full stop has ended the sentence.
        letter = _LAST_LETTER.search(before)  # which stands for any word in its script
        gap = "" if is_spaced else self.spacer.gap(before, letter[0] if letter else "a")
        sentence = self._sentence(before + gap)
        following = caret.text[caret.place : caret.place + 1]
        with_marks = not is_spaced and bool(sentence.strip()) and not caret.follows_opening
        for each in self._likeliest(
            sentence, partial(self.finder.following, with_marks=with_marks)
        ):
            if share * each.prob < least:
                break
            new = self._as_written(each.token, sentence)
            if folded(new) != folded(caret.next_word):
                if not is_spaced:
                    new = self.spacer.gap(before, new) + new
                if following.isalnum():
                    new += self.spacer.gap(before + new, caret.next_word)
                if caret.keeps_clusters(new):
                    yield Suggestion(caret.place, caret.place, new, "next", share * each.prob)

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
        if not (self.model.tokenizer.has_words and Caret(sentence, len(sentence)).follows_opening):
            return found
        mark, follows_comma = readable(self.model, sentence[-1]), sentence[:-1].endswith(", ")
        if mark not in STRAIGHT_QUOTES or sentence.strip() == sentence[-1]:
            return found

        def fits(word: str) -> bool:
            opening, closing = self.spacer.after_quote(mark, word)
            return bool((opening and not closing) if follows_comma else (opening or not closing))

        fitting = [each for each in found if fits(each.token)]
        if len(fitting) == len(found):
            return found
        least = fitting[-1].prob if fitting else 1.0
        return fitting + [Prediction(each.token, least * each.prob) for each in find(mark, k)]

    def _sentence(self, before: str) -> str:
        """Return the sentence so far as the model is best asked about it, given the line so far."""
        sentence = last_sentence(before, self._is_abbreviation)
        # After the last dot of `e.g.`, a model would expect a new sentence.
        sentence = _DOTTED.sub(r"\1 ", sentence)
        return sentence.lower() if _SHOUTING.match(sentence) else sentence

    def _is_abbreviation(self, word: str) -> bool:
        """Return whether the model has seen sentences go on after a word and its full stop."""
        if word.count(".") > 1 or word[:-1].lower() in TITLES:
            return True
        model, tokens = self.model, self.model.tokenizer.tokens(word)
        contexts = model.context_of([START, *tokens]), model.context_of(tokens[-1:])
        here, usually = (model.probability((*context, STOP_ID))[0] for context in contexts)
        is_initial = len(word) == 2 and word.isupper() and word != "I."
        return here <= usually if is_initial else here < _ABBREVIATION_SHARE * usually

    def _as_written(self, word: str, sentence: str) -> str:
        """Return a word with its usual capitals, or with the capital that starts a sentence."""
        word = (
            usual_spelling(self.habits(UsualCapitals), word)
            if self.model.tokenizer.lowercase
            else word
        )
        if "’" in self.caret.text and "'" not in self.caret.text:
            word = word.replace("'", "’")
        if _SHOUTING.match(self.caret.before):
            return word.upper()
        starts_sentence = not any(map(str.isalnum, sentence))
        return _capitalised(word) if starts_sentence and word[1:] == word[1:].lower() else word


def _capitalised(word: str) -> str:
    return word[0].title() + word[1:]


def _after_typed(typed: str, size: int, word: str) -> str:
    """Return a word whose first `size` characters were typed, keeping those and their capitals."""
    head, rest = word[:size], word[size:]
    if len(typed) > 1 and typed.isupper() and not head.isupper():
        return typed + in_case_of(typed, rest)
    if len(typed) == len(head):
        pairs = zip(typed, head, strict=True)
        typed = "".join(usual if usual.isupper() and key.islower() else key for key, usual in pairs)
    return typed + rest
