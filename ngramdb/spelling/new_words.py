"""Estimating how likely a string is as a word that the model has never seen."""

import math
from collections import Counter
from collections.abc import Collection

_ORDER = 4
_SAMPLE = 60_000  # this many words are enough to learn from
_LONGEST_AFFIX, _SHORTEST_STEM = 4, 4
_DERIVED_SHARE = 0.1  # of what the vocabulary's own affixes would suggest


class NewWords:
    """A Witten-Bell character model of the vocabulary, and the affixes that its words take."""

    def __init__(self, words: Collection[str]) -> None:
        self._words = words
        sample = list(words)[:: len(words) // _SAMPLE + 1]
        text = (" " * (_ORDER - 1)).join(["", *sample, ""])
        longest = Counter(text[place : place + _ORDER] for place in range(len(text) - _ORDER + 1))
        self._counts, self._totals, self._followers = (Counter[str]() for _ in range(3))
        for ngram, count in longest.items():
            if not ngram.endswith("  "):
                for start in range(_ORDER):
                    self._counts[ngram[start:]] += count
        for ngram, count in self._counts.items():
            self._totals[ngram[:-1]] += count
            self._followers[ngram[:-1]] += 1
        self._affixes = Counter(affix for word in sample for affix in self._affixes_of(word))
        self._per_affix = _DERIVED_SHARE / max(len(sample) * len(words), 1)

    def log10_prob(self, word: str) -> float:
        """Return the log10 probability that a new word is spelled as this lower-case one is."""
        padded, spelled = " " * (_ORDER - 1) + word + " ", 1.0
        for place in range(_ORDER - 1, len(padded)):
            probability = 1 / (self._followers[""] + 1)
            for start in range(place, place - _ORDER, -1):
                context = padded[start:place]
                if kinds := self._followers[context]:
                    count = self._counts[padded[start : place + 1]]
                    probability = (count + kinds * probability) / (self._totals[context] + kinds)
            spelled *= probability
        derived = sum(self._affixes[affix] for affix in self._affixes_of(word)) * self._per_affix
        return math.log10(max(spelled + derived, 1e-300))

    def _affixes_of(self, word: str) -> list[str]:
        """Return the affixes that make this word from a known one, such as `un-` or `-king`.

        A suffix includes its stem's last letter (`walk` and `ing` give `-king`), which keeps
        `runing` from looking right.
        """
        found = []
        for length in range(1, min(_LONGEST_AFFIX, len(word) - _SHORTEST_STEM) + 1):
            if word[:-length] in self._words:
                found.append("-" + word[-length - 1 :])
            if length > 1 and word[length:] in self._words:
                found.append(word[:length] + "-")
        return found
