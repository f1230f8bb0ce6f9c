"""The capitals that words usually have, and the gaps between them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise

from ngramdb.apps.suggestions.caret import Caret
from ngramdb.lm.habits import Habit, Habits
from ngramdb.text.basic_tokenizers import Words
from ngramdb.text.normalizing import lowered
from ngramdb.text.spacing import TITLES, runs_together
from ngramdb.text.symbols import is_word
from ngramdb.text.tokenizer import Tokenizer

# A sentence's first word has a capital whatever it is, so it is no evidence.
_AFTER_TITLE = "".join(rf"(?<!\b{title}\.)" for title in ["[A-Z]", *map(str.capitalize, TITLES)])
_FIRST_WORD = re.compile(rf"[.!?\n\r]{_AFTER_TITLE}[\W_]*\S+")
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")


class UsualCapitals(Habit):
    """How often one model's words have each spelling."""

    most_sources = 100_000

    def __init__(self, lowercase: bool) -> None:
        super().__init__(lowercase)
        self._times: dict[str, float] = defaultdict(float)  # of each spelling
        self._with_capitals: dict[str, frozenset[str]] = defaultdict(frozenset)  # by lower case

    def learn(self, pieces: Iterable[str], words: int, weight: float) -> None:
        runs = Counter[str]()
        for piece in pieces:
            runs.update(_FIRST_WORD.sub(" ", piece.replace("’", "'")).split())
        for run, times in runs.items():
            for spelling in [run] if run.isalpha() else _WORD.findall(run):
                self._times[spelling] += times * weight
                if not spelling.islower():
                    self._with_capitals[lowered(spelling)] |= {spelling}

    def spellings(self, word: str) -> dict[str, float]:
        """Return about how often a lower-cased word has each spelling."""
        return {
            each: self._times.get(each, 0) for each in (word, *self._with_capitals.get(word, ()))
        }


def usual_spelling(models: list[UsualCapitals], token: str) -> str:
    """Return a lower-cased token with each of its words as some models most often spell it."""

    def usual(word: re.Match[str]) -> str:
        times: dict[str, float] = defaultdict(float)
        for model in models:
            for spelling, count in model.spellings(word[0]).items():
                times[spelling] += count
        return max(times, key=lambda each: (times[each], each), default=word[0])

    return _WORD.sub(usual, token)


STRAIGHT_QUOTES = ('"', "'")  # which may open a quotation or close one

_MOST_WORDS = 100_000  # habits of spacing show in far less text than those of capitals
_SPACING_TOKENS = 60  # enough to tell which quotations are open
_LINE_END = "\n"  # a gap that hides whether there would have been a space
_GAPS = (" ", "", "\xa0", "\u202f", _LINE_END)
_SIGNS = {"L": "~", "M": "~", "N": "#", "P": "*"}  # for the Unicode category before a mark
_GAP_AND_RUN = re.compile(r"(\s*)(\S+)")
_CLOSING = ".,;:!?%)]}"
_STOPS = ".,。，"  # no writer puts a space before these, but a tokenizer does
_STANDING_FREE = re.compile(r"\s(?:[-‐-―]+|\d+)\Z")  # a dash or a number, after a space


class UsualGaps(Habit):
    """How often one model's wording has each gap, by the tokens on either side or their scripts."""

    most_sources = 400

    def __init__(self, lowercase: bool) -> None:
        super().__init__(lowercase)
        self.times: dict[tuple[str, str, str], float] = defaultdict(float)  # by left, right, gap

    def learn(self, pieces: Iterable[str], words: int, weight: float) -> None:
        share, tokenizer = min(_MOST_WORDS / words, 1), Words(self.lowercase)
        found = Counter[tuple[str, str, str]]()
        for piece in pieces:
            text = piece[: round(share * len(piece))]
            if 2 * sum(text.count(" " + each) for each in _STOPS) <= sum(map(text.count, _STOPS)):
                found.update(_junctions(tokenizer, tokenizer.normalize(text)))
        for (left, right, gap), times in found.items():
            keys = _keys(left, right)
            for key in keys[-1:] if gap == _LINE_END else set(keys):
                self.times[*key, gap] += times * weight / share


class Spacer:
    """A judge of the gaps in one call's suggestions. It reads wording only if it has to."""

    def __init__(self, tokenizer: Tokenizer, habits: Habits) -> None:
        self._tokenizer, self._habits = tokenizer, habits

    def gap(self, before: str, token: str) -> str:
        """Return the space, if any, that a writer would put between some text and a token."""
        tokens = self._tokenizer.tokens(before)[-_SPACING_TOKENS:]
        if tokens and (gap := self._in_wording(before, tokens[-1], token)) != _LINE_END:
            return gap
        if token[0].isalpha() and _STANDING_FREE.search(before):
            return " "
        if Caret(before, len(before)).follows_opening:
            return ""
        if not is_word(token) and token[0] in _CLOSING:
            return ""  # even if the model's own tokens stood apart
        if any(runs_together(side, side) for side in (before[-1:], token[0])):
            return ""
        joined = self._tokenizer.join([*tokens, token, "x"])[:-1].rstrip()
        return " " * joined[: -len(token)].endswith(" ")

    def after_quote(self, mark: str, word: str) -> tuple[float, float]:
        """Return how often a word follows a mark that opens a quotation, and one that closes it."""
        closing = sum(self._times(sign + mark, word, " ") for sign in set(_SIGNS.values()))
        return self._times(" " + mark, word, ""), closing

    def _in_wording(self, before: str, last: str, token: str) -> str:
        """Return the commonest gap under the most exact key that has one, or else a line end."""
        would_merge = len(self._tokenizer.split(last[0] + token[0])) == 1
        if would_merge or token in (*STRAIGHT_QUOTES, *_STOPS):
            return _LINE_END
        left = _left_side(before[: -len(last)][-1:], last)
        keys = _keys(left, self._tokenizer.spell(token))
        times = {gap: [self._times(*key, gap) for key in keys] for gap in _GAPS}
        best = max(times, key=times.__getitem__)
        return best if any(times[best]) else _LINE_END

    def _times(self, left: str, right: str, gap: str) -> float:
        return sum(each.times.get((left, right, gap), 0) for each in self._habits(UsualGaps))


def _junctions(tokenizer: Tokenizer, text: str) -> Iterator[tuple[str, str, str]]:
    """Yield the two sides and the gap of each place where a writer could leave a space out."""
    split = cache(tokenizer.split)
    tokens = (
        ("" if place else gap, token)
        for gap, run in _GAP_AND_RUN.findall(text)
        for place, token in enumerate(split(run))
    )
    earlier = ""
    for (own_gap, left), (gap, right) in pairwise(tokens):
        if len(split(left[0] + right[0])) > 1:
            gap = gap if gap in _GAPS else " " if gap.isprintable() else _LINE_END
            yield _left_side(own_gap or earlier, left), right, gap
        earlier = left[-1]


def _left_side(earlier: str, token: str) -> str:
    """Return a word as it is, and a mark after a sign for the character before it, or a space.

    That tells an opening quotation mark from a closing one, and a dash from a hyphen.
    """
    if token[0].isalnum():
        return token
    category = unicodedata.category(earlier[-1:] or " ")
    return (" " if category == "Ps" else _SIGNS.get(category[0], " ")) + token


def _keys(left: str, right: str) -> list[tuple[str, str]]:
    """Return what a gap is counted under, from the most exact to the most general."""
    return [(left, right), (_script(left), right), (_script(left), _script(right))]


def _script(side: str) -> str:
    """Return a sign for a word's script, such as `<LATIN>` or `<DIGIT>`. A mark is its own sign."""
    return f"<{unicodedata.name(side[0], '?').split()[0]}>" if side[0].isalnum() else side
