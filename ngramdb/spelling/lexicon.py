"""A model's words, whatever their case, and the search for those that are near a typed word."""

from collections import defaultdict
from functools import lru_cache
from heapq import nsmallest

import numpy as np
import regex
from rapidfuzz import process
from rapidfuzz.distance import OSA

from ngramdb._util.arrays import Array, log10s
from ngramdb.lm.protocol import LanguageModel
from ngramdb.spelling.channel import slip_cost, sound_keys
from ngramdb.spelling.new_words import NewWords
from ngramdb.tokens.symbols import UNKNOWN_ID

WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:['’]\p{L}[\p{L}\p{M}]*)*")
LEAST_LOG10 = -99.0  # stands for a probability of 0

_EDITS_BY_EAR = 4  # the most edits between a typed word and a candidate that sounds like it
_KEPT_FOR_KNOWN, _KEPT_FOR_UNKNOWN = 6, 14  # candidates for a word that the model has, or lacks
_SHORTLIST = 40  # near words whose slips are costed, chosen by frequency and distance


class Lexicon:
    """A model's words in lower case, indexed to find the candidates for a mistyped word.

    Attributes:
        forms: For each word, its tokens in any letter case, with their ids.
        log10: For each word, the unigram log10 probability of its likeliest form.
        is_cased: Whether the vocabulary has enough capitalised tokens for case to mark names.
    """

    def __init__(self, model: LanguageModel) -> None:
        ids = model.vocabulary.ids
        logs = np.maximum(log10s(model.distribution(())), LEAST_LOG10)
        self.unknown_log10 = float(logs[model.vocabulary.places[UNKNOWN_ID]])
        self.forms: dict[str, dict[str, int]] = {}  # the likeliest first
        self.log10: dict[str, float] = {}
        order = np.argsort(-logs, kind="stable")
        tokens = model.vocabulary.decode(ids[order])
        for token, id, log in zip(tokens, ids[order].tolist(), logs[order].tolist(), strict=True):
            if token.isalpha() or WORD.fullmatch(token):
                self.forms.setdefault(word := folded(token), {})[token] = id
                self.log10.setdefault(word, log)
        self.is_cased = 20 * sum(token.istitle() for token in tokens) > len(tokens)
        words = sorted(self.forms, key=len)
        self._words = np.array(words, object)
        self._lengths = np.fromiter(map(len, words), np.int64, len(words))
        self._letters = _letter_sets(words)
        self._by_sound = defaultdict(list)
        for word, key in zip(words, sound_keys(words), strict=True):
            self._by_sound[key].append(word)
        self.new_words = NewWords(self.forms)
        self.near = lru_cache(100_000)(self._near)

    def _near(self, typed: str) -> list[tuple[str, float]]:
        """Return the words likeliest to have been meant instead, each with the cost of the slip."""
        known = typed in self.forms
        edits = self._within(typed, 1 if known or len(typed) < 3 else 2)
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
        costs = [(word, slip_cost(typed, word, edits[word], word in alike)) for word in likely]
        kept = _KEPT_FOR_KNOWN if known else _KEPT_FOR_UNKNOWN
        return nsmallest(kept, costs, lambda pair: pair[1] - self.log10[pair[0]])

    def _within(self, typed: str, edits: int) -> dict[str, int]:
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


def folded(word: str) -> str:
    """Return a word in the form in which words are compared: lower case, with plain apostrophes."""
    return word.lower().replace("’", "'")


def _letter_sets(words: list[str]) -> Array:
    """Return each word's set of letters as a bit mask, with a bit for each code point modulo 32."""
    codes = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32)
    starts = np.cumsum([0, *map(len, words)])[:-1]
    return np.asarray(np.bitwise_or.reduceat(np.uint32(1) << (codes & 31), starts))
