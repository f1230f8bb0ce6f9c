"""The exact likeliest next tokens, by Fagin's threshold algorithm.

Score the model's candidates and the first tokens in text order. Any other token has a bounded
probability and a later text, which bounds its rank. Widen the search until that bound is beaten.
The tokens are sought in the vocabulary's own index, so there is nothing to build after a write.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import islice
from string import ascii_lowercase

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.lm.adapting import NextTokenCache
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.smoothing.cache import CacheParameters
from ngramdb.results import Prediction
from ngramdb.text.symbols import START, UNKNOWN_ID, is_word
from ngramdb.text.tokenizer import Text, Tokenizer
from ngramdb.text.windows import Ngram

_SHORTEST, _LONGEST = 3, 40  # one edit would turn a shorter prefix into nearly any word
_FIRST_WIDTH = 64
_PREFIX_REACH = 16
TYPO_ODDS = 0.003  # of one particular slip, against a prefix typed as it was meant


def predict(
    model: LanguageModel,
    context: Text,
    k: int,
    prefix: str,
    fuzzy: bool,
    words_only: bool,
    adapting: CacheParameters | None,
) -> list[Prediction]:
    """Return the k likeliest next tokens that start with a prefix, with ties in text order."""
    cache = NextTokenCache(model, context, adapting) if adapting else None
    tokens = cache.last_sentence if cache else model.tokenizer.tokens(context)
    ids = model.context_of(tokens or [START])
    ranking = Ranking(model, ids, cache, k, is_word if words_only else None)
    starts = in_any_case(model.tokenizer, prefix) if fuzzy else model.tokenizer.prefixes(prefix)
    found = [(each.prob, each) for each in ranking.starting_with(starts)]
    if fuzzy and (slips := one_edit_away(model, starts)).size:
        found += [(each.prob * TYPO_ODDS, each) for each in ranking.among(slips)]
    found.sort(key=lambda pair: (-pair[0], pair[1].token))
    return list({each.token: each for _, each in found}.values())[:k]


@dataclass(frozen=True)
class Ranking:
    """Finds the k likeliest tokens after one context, out of some part of the vocabulary."""

    model: LanguageModel
    context: Ngram
    cache: NextTokenCache | None
    k: int
    is_offered: Callable[[str], bool] | None  # a test that a token must pass

    def starting_with(self, starts: list[str]) -> list[Prediction]:
        """Return the best of the tokens that have any of some prefixes."""
        vocabulary = self.model.vocabulary

        def first(width: int) -> Array:
            parts = [vocabulary.starting_with(start, width) for start in sorted(starts)]
            return np.concatenate(parts)[:width]

        def fitting(ids: Array) -> Array:
            if not any(starts):
                return ids
            wanted = tuple(starts)
            return ids.compress([text.startswith(wanted) for text in vocabulary.decode(ids)])

        return self._best(first, fitting, _PREFIX_REACH if any(starts) else 1)

    def among(self, choices: Array) -> list[Prediction]:
        """Return the best of some tokens, whose ids are given in text order."""
        return self._best(
            lambda width: choices[:width], lambda ids: ids[np.isin(ids, choices)], _PREFIX_REACH
        )

    def _best(
        self, first: Callable[[int], Array], fitting: Callable[[Array], Array], reach: int
    ) -> list[Prediction]:
        """Return the best eligible tokens, widening the search until no other can beat them.

        `first(n)` gives the first n eligible ids in text order, and `fitting(ids)` picks out the
        eligible ones among any ids. Where few are eligible, `reach` times as many are looked at.
        """
        width = max(_FIRST_WIDTH, 4 * self.k)
        while True:
            firsts = first(width)
            if len(firsts) < width:  # there are no others
                return self._rank(firsts)
            likely, bound = self.model.candidates(self.context, reach * width)
            if self.cache:
                likely, bound = self.cache.candidates(likely, bound, reach * width)
            best = self._rank(np.union1d(firsts, fitting(likely)))
            if bound == 0:
                return best
            (last_text,) = self.model.vocabulary.decode(firsts[-1:])
            if len(best) == self.k and (-best[-1].prob, best[-1].token) <= (-bound, last_text):
                return best
            width *= 4

    def _rank(self, ids: Array) -> list[Prediction]:
        """Score some tokens, and return the k best that may be predicted."""
        ids, k = ids[ids != UNKNOWN_ID], self.k
        if not len(ids):
            return []
        probs = self.model.probabilities_after(self.context, ids)
        if self.cache:
            probs = self.cache.adapted(ids, probs)
        # Only as many are decoded and tested as it takes, along with any that tie with them.
        wanted = k
        while True:
            least = np.partition(probs, -wanted)[-wanted] if len(probs) > wanted else 0
            best = np.flatnonzero((probs >= least) & (probs > 0))
            texts = self.model.vocabulary.decode(ids[best])
            ranked = sorted(zip((-probs[best]).tolist(), texts, strict=True))
            offered = (each for each in ranked if not self.is_offered or self.is_offered(each[1]))
            found = [Prediction(token, -prob) for prob, token in islice(offered, k)]
            if len(found) == k or not least:
                return found
            wanted *= 4


def in_any_case(tokenizer: Tokenizer, prefix: str) -> list[str]:
    """Return a prefix's token spellings as typed, in lower case, capitalised and in capitals."""
    forms = prefix, prefix.lower(), prefix.capitalize(), prefix.upper()
    return sorted({start for form in forms for start in tokenizer.prefixes(form)})


def one_edit_away(model: LanguageModel, starts: list[str]) -> Array:
    """Return the ids, in text order, of the tokens that begin one edit from any of `starts`."""
    vocabulary, variants = model.vocabulary, set()
    for start in starts:
        if not _SHORTEST <= len(start) <= _LONGEST:
            continue
        for place, typed in enumerate(start):
            head, tail = start[:place], start[place + 1 :]
            if head and not len(vocabulary.starting_with(head, 1)):
                break  # the slip must have come sooner
            variants.add(head + tail)
            if tail:  # or else leaving the letter out covers them all
                variants.add(head + tail[0] + typed + tail[1:])
                for letter in _letters_like(typed):
                    variants.update((head + letter + tail, head + letter + typed + tail))
    return vocabulary.starting_with_any(tuple(sorted(variants))) if variants else np.empty(0, int)


@cache
def _letters_like(typed: str) -> str:
    """Return the letters of the same script and case as `typed`, to try in its place."""
    if typed.isascii():
        return (ascii_lowercase.upper() if typed.isupper() else ascii_lowercase) + "'"
    first = ord(typed) - ord(typed) % 128
    block = (each for each in map(chr, range(first, first + 128)) if each.isalpha())
    return "".join(each for each in block if each.isupper() == typed.isupper()) + (
        _letters_like("A" if typed.isupper() else "a") if first < 0x250 else ""
    )
