"""A model's words: which are near a typed word, which are trusted, and how likely a new one is.

A user's own model learns their typos. So a word that the heaviest model lacks is trusted only once
it has been seen three times, or if none of that model's words is within one edit of it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property, lru_cache
from heapq import nsmallest
from itertools import compress
from unicodedata import normalize

import numpy as np
import regex
from rapidfuzz import process
from rapidfuzz.distance import OSA

from ngramdb._util.arrays import Array, log10s
from ngramdb.apps.spelling.channel import slip_costs, sound_keys
from ngramdb.lm.protocol import LanguageModel
from ngramdb.text.normalizing import lowered

WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:['’]\p{L}[\p{L}\p{M}]*)*")
_LIGATURE = regex.compile("[\ufb00-\ufb06\u0132\u0133]")
LEAST_LOG10 = -99.0  # stands for a probability of 0

_EDITS_BY_EAR = 6  # the most edits between a typed word and a candidate that sounds like it
_KEPT_FOR_KNOWN, _KEPT_FOR_UNKNOWN = 6, 14  # candidates for a word that the model has, or lacks
_HOPELESS = 5.0  # in log10: no context makes up for being this much less likely than a known word
_SHORTLIST = 40  # near words whose slips are costed, chosen by frequency and distance
_TIMES_SEEN = 3
_WORDS_TO_REPAY_INDEX = 20  # until so many were typed, only the words near each are sounded out

# For the character model of new words.
_ORDER = 4
_SAMPLE = 60_000  # this many words are enough to learn from
_LONGEST_AFFIX, _SHORTEST_STEM = 4, 4
_DERIVED_SHARE = 0.1  # of what the vocabulary's own affixes would suggest


class TrustedWords:
    """The trusted words of one model. What it works out about a part lasts until that changes."""

    def __init__(self, model: LanguageModel) -> None:
        self._heaviest, *self._others = model.parts_by_weight()

    @cached_property
    def main(self) -> "Lexicon":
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

    def __init__(self, part: LanguageModel, main: "Lexicon") -> None:
        tokens, frequencies, is_counted = part.own_words()
        is_extra = [compared(token) not in main.forms for token in tokens]
        tokens, frequencies = list(compress(tokens, is_extra)), frequencies.compress(is_extra)
        self.main, self.lexicon, self.times = main, Lexicon(tokens, frequencies), Counter[str]()
        for token, count in zip(tokens, frequencies.tolist(), strict=True):
            self.times[compared(token)] += count if is_counted else _TIMES_SEEN


class Lexicon:
    """Some words in lower case, indexed to find the candidates for a mistyped word.

    Attributes:
        forms: For each word, its tokens in any letter case, the commonest first.
        log10: For each word, the log10 of its commonest form's relative frequency.
        is_cased: Whether there are enough capitalised tokens for case to mark names.
        unseen_share: An estimate of the share of a text's words that the lexicon lacks.
    """

    def __init__(self, tokens: list[str], frequencies: Array) -> None:
        shares = frequencies / (frequencies.sum() or 1)
        logs = np.maximum(log10s(shares), LEAST_LOG10)
        ranked = np.array(sorted(range(len(tokens)), key=tokens.__getitem__), int)
        ranked = ranked[np.argsort(-logs[ranked], kind="stable")]
        self.forms: dict[str, list[str]] = {}
        self.log10: dict[str, float] = {}
        for token, log in zip(np.array(tokens, object)[ranked], logs[ranked].tolist(), strict=True):
            if token.isalpha() or WORD.fullmatch(token):
                self.forms.setdefault(word := compared(token), []).append(token)
                self.log10.setdefault(word, log)
        self.is_cased = 20 * sum(map(str.istitle, tokens)) > len(tokens)
        # By Good and Turing, that is the share of the rarest words. A list may have none seen once.
        self.unseen_share = float(shares[shares < 2 * shares[shares > 0].min(initial=1)].sum())
        words = sorted(self.forms, key=len)
        self._words = np.array(words, object)
        self._lengths = np.fromiter(map(len, words), np.int64, len(words))
        self._letters = _letter_sets(words)
        self.near = lru_cache(100_000)(self._near)

    @cached_property
    def new_words(self) -> "NewWords":
        return NewWords(self.forms)

    @cached_property
    def _by_sound(self) -> dict[str, list[str]]:
        return _by_sound(self._words.tolist())

    def _near(self, typed: str, known: bool) -> list[tuple[str, float]]:
        """Return the words likeliest to have been meant instead, each with the cost of the slip.

        There are fewer if the typed word is a `known` one.
        """
        edits = self.within(typed, 1 if known or len(typed) < 3 else 2)
        reach = min(_EDITS_BY_EAR, len(typed) // 2 + 1)
        is_early = self.near.cache_info().misses <= _WORDS_TO_REPAY_INDEX
        by_sound = _by_sound(list(self.within(typed, reach))) if is_early else self._by_sound
        alike = _distances(typed, by_sound.get(sound_keys([typed])[0], []), reach)
        edits |= alike
        edits.pop(typed, None)
        likely = nsmallest(
            _SHORTLIST, edits, lambda w: ((1 if w in alike else 3) * edits[w] - self.log10[w], w)
        )
        costs = slip_costs(typed, {w: edits[w] for w in likely}, [w for w in likely if w in alike])
        kept = _KEPT_FOR_KNOWN if known else _KEPT_FOR_UNKNOWN
        least = self.log10.get(typed, -math.inf) - _HOPELESS
        possible = (pair for pair in costs.items() if self.log10[pair[0]] - pair[1] > least)
        return nsmallest(kept, possible, lambda pair: pair[1] - self.log10[pair[0]])

    def within(self, typed: str, edits: int) -> dict[str, int]:
        """Return the words at most `edits` edits from `typed`, each with its distance.

        An edit adds at most one letter to a word's set of letters and removes at most one, which
        rules most words out cheaply.
        """
        start, stop = self._lengths.searchsorted([len(typed) - edits, len(typed) + edits + 1])
        letters, own = self._letters[start:stop], _letter_sets([typed])
        possible = np.maximum(np.bitwise_count(letters & ~own), np.bitwise_count(own & ~letters))
        return _distances(typed, self._words[start:stop][possible <= edits].tolist(), edits)


class NewWords:
    """A Witten-Bell character model of the vocabulary, and the affixes that its words take."""

    def __init__(self, words: Collection[str]) -> None:
        self._words = words
        sample = list(words)[:: len(words) // _SAMPLE + 1]
        text = (" " * (_ORDER - 1)).join(["", *sample, ""])
        self._followers: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for letters, count in Counter(
            zip(*(text[n:] for n in range(_ORDER)), strict=False)
        ).items():
            if not (ngram := "".join(letters)).endswith("  "):
                for start in range(_ORDER):
                    self._followers[ngram[start:-1]][ngram[-1]] += count
        self._affixes = Counter(affix for word in sample for affix in self._affixes_of(word))
        self._per_affix = _DERIVED_SHARE / max(len(sample) * len(words), 1)

    def log10_prob(self, word: str) -> float:
        """Return the log10 probability that a new word is spelled as this lower-case one is."""
        padded, spelled = " " * (_ORDER - 1) + word + " ", 1.0
        for place in range(_ORDER - 1, len(padded)):
            probability = 1 / (len(self._followers[""]) + 1)
            for start in range(place, place - _ORDER, -1):
                if seen := self._followers.get(padded[start:place]):
                    count, total = seen.get(padded[place], 0), sum(seen.values())
                    probability = (count + len(seen) * probability) / (total + len(seen))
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


def compared(word: str) -> str:
    """Return a word as a lexicon lists it: in lower case, with plain apostrophes, no ligatures."""
    if word.isascii():
        return word.lower()
    return lowered(_LIGATURE.sub(lambda found: normalize("NFKC", found[0]), word)).replace("’", "'")


def _distances(typed: str, words: list[str], most: int) -> dict[str, int]:
    """Return those of some words that are at most so many edits away, each with its distance."""
    found = process.extract(typed, words, scorer=OSA.distance, score_cutoff=most, limit=None)
    return {word: int(distance) for word, distance, _ in found}


def _by_sound(words: list[str]) -> dict[str, list[str]]:
    """Return some words by their phonetic keys."""
    found = defaultdict(list)
    for word, key in zip(words, sound_keys(words), strict=True):
        found[key].append(word)
    return found


def _letter_sets(words: list[str]) -> Array:
    """Return each word's set of letters as a bit mask, with a bit for each code point modulo 32."""
    codes = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32)
    starts = np.cumsum([0, *map(len, words)])[:-1]
    return np.asarray(np.bitwise_or.reduceat(np.uint32(1) << (codes & 31), starts))
