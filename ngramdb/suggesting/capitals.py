"""The capitals that words usually have, which a lower-cased store learns from its wording."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from ngramdb.lm.habits import Habit
from ngramdb.tokens.normalizing import lowered
from ngramdb.tokens.spacing import TITLES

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
