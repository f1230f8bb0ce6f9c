"""A model's words, whatever their case, and the search for those that are near a typed word."""

import math
import unicodedata
from collections import defaultdict
from functools import cached_property, lru_cache
from heapq import nsmallest

import numpy as np
import regex
from rapidfuzz import process
from rapidfuzz.distance import OSA

from ngramdb._util.arrays import Array, log10s
from ngramdb.spelling.channel import slip_costs, sound_keys
from ngramdb.spelling.new_words import NewWords
from ngramdb.tokens.normalizing import lowered

WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:['’]\p{L}[\p{L}\p{M}]*)*")
_LIGATURE = regex.compile("[\ufb00-\ufb06\u0132\u0133]")
LEAST_LOG10 = -99.0  # stands for a probability of 0

_EDITS_BY_EAR = 6  # the most edits between a typed word and a candidate that sounds like it
_KEPT_FOR_KNOWN, _KEPT_FOR_UNKNOWN = 6, 14  # candidates for a word that the model has, or lacks
_HOPELESS = 5.0  # in log10: no context makes up for being this much less likely than a known word
_SHORTLIST = 40  # near words whose slips are costed, chosen by frequency and distance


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
        logs = np.maximum(log10s(shares), LEAST_LOG10).tolist()
        self.forms: dict[str, list[str]] = {}
        self.log10: dict[str, float] = {}
        for log, token in sorted(
            zip(logs, tokens, strict=True), key=lambda pair: (-pair[0], pair[1])
        ):
            if token.isalpha() or WORD.fullmatch(token):
                self.forms.setdefault(word := compared(token), []).append(token)
                self.log10.setdefault(word, log)
        self.is_cased = 20 * sum(token.istitle() for token in tokens) > len(tokens)
        # By Good and Turing, that is the share of the rarest words. A list may have none seen once.
        self.unseen_share = float(shares[shares < 2 * shares[shares > 0].min(initial=1)].sum())
        words = sorted(self.forms, key=len)
        self._words = np.array(words, object)
        self._lengths = np.fromiter(map(len, words), np.int64, len(words))
        self._letters = _letter_sets(words)
        self.near = lru_cache(100_000)(self._near)

    @cached_property
    def new_words(self) -> NewWords:
        return NewWords(self.forms)

    @cached_property
    def _by_sound(self) -> dict[str, list[str]]:
        """Return the words by their phonetic keys, which only correcting needs."""
        found, words = defaultdict(list), self._words.tolist()
        for word, key in zip(words, sound_keys(words), strict=True):
            found[key].append(word)
        return found

    def _near(self, typed: str, known: bool) -> list[tuple[str, float]]:
        """Return the words likeliest to have been meant instead, each with the cost of the slip.

        There are fewer if the typed word is a `known` one.
        """
        edits = self.within(typed, 1 if known or len(typed) < 3 else 2)
        alike = set(self._by_sound.get(sound_keys([typed])[0], ()))
        by_ear = process.extract(
            typed,
            alike,
            scorer=OSA.distance,
            score_cutoff=min(_EDITS_BY_EAR, len(typed) // 2 + 1),
            limit=None,
        )
        edits |= {word: distance for word, distance, _ in by_ear}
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
        choices = self._words[start:stop][possible <= edits].tolist()
        found = process.extract(typed, choices, scorer=OSA.distance, score_cutoff=edits, limit=None)
        return {word: int(distance) for word, distance, _ in found}


def compared(word: str) -> str:
    """Return a word as a lexicon lists it: in lower case, with plain apostrophes, no ligatures."""
    return (
        word.lower() if word.isascii() else lowered(_LIGATURE.sub(_parted, word)).replace("’", "'")
    )


def _parted(ligature: regex.Match[str]) -> str:
    return unicodedata.normalize("NFKC", ligature[0])


def _letter_sets(words: list[str]) -> Array:
    """Return each word's set of letters as a bit mask, with a bit for each code point modulo 32."""
    if not words:
        return np.empty(0, np.uint32)
    codes = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32)
    starts = np.cumsum([0, *map(len, words)])[:-1]
    return np.asarray(np.bitwise_or.reduceat(np.uint32(1) << (codes & 31), starts))
