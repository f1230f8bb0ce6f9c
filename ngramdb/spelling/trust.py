"""The words of a model or a mixture that are trusted to be spelled as they were meant.

A user's own model learns their typos. So a word that the heaviest model lacks is trusted only once
it has been seen three times, or if none of that model's words is within one edit of it.
"""

from collections import Counter
from functools import cached_property
from itertools import compress

from ngramdb.lm.protocol import LanguageModel
from ngramdb.spelling.lexicon import WORD, Lexicon, compared

_TIMES_SEEN = 3


class TrustedWords:
    """The trusted words of one model. What it works out about a part lasts until that changes."""

    def __init__(self, model: LanguageModel) -> None:
        self._heaviest, *self._others = model.parts_by_weight()

    @cached_property
    def main(self) -> Lexicon:
        """Return the lexicon of the heaviest model."""
        kept = self._heaviest.lasting
        lexicon = kept[Lexicon] = kept.get(Lexicon) or Lexicon(*self._heaviest.own_words()[:2])
        return lexicon

    def forms(self, word: str) -> list[str]:
        """Return the tokens for a word in its `compared` form, or none if it isn't trusted."""
        if found := self.main.forms.get(word):
            return found
        found = [form for each in self._extras for form in each.lexicon.forms.get(word, ())]
        return found if found and self._is_trusted(word) else []

    def doubts(self, token: str) -> bool:
        """Return whether one of the model's tokens may be a typo."""
        return bool(self._others and WORD.fullmatch(token) and not self.forms(compared(token)))

    def near(self, word: str) -> list[tuple[str, float]]:
        """Return the trusted words that may have been meant instead, with each slip's cost."""
        known = bool(self.forms(word))
        extra = dict(pair for each in self._extras for pair in each.lexicon.near(word, known))
        return self.main.near(word, known) + [
            each for each in extra.items() if self._is_trusted(each[0])
        ]

    def _is_trusted(self, word: str) -> bool:
        times = sum(each.times.get(word, 0) for each in self._extras)
        return times >= _TIMES_SEEN or not self.main.within(word, 1)

    @cached_property
    def _extras(self) -> list["_ExtraWords"]:
        found = []
        for part in self._others:
            if (kept := part.lasting.get(_ExtraWords)) is None or kept.main is not self.main:
                kept = part.lasting[_ExtraWords] = _ExtraWords(part, self.main)
            found.append(kept)
        return found


class _ExtraWords:
    """The words that a lighter model has and the `main` lexicon lacks, seen so many `times`."""

    def __init__(self, part: LanguageModel, main: Lexicon) -> None:
        tokens, frequencies, is_counted = part.own_words()
        is_extra = [compared(token) not in main.forms for token in tokens]
        tokens, frequencies = list(compress(tokens, is_extra)), frequencies.compress(is_extra)
        self.main, self.lexicon, self.times = main, Lexicon(tokens, frequencies), Counter[str]()
        for token, count in zip(tokens, frequencies.tolist(), strict=True):
            self.times[compared(token)] += count if is_counted else _TIMES_SEEN
