"""Telling a name from a slip at a sentence's start, where either has a capital.

A name is about as likely there however it is spelled, and what follows it is much like what follows
a pronoun. Names are near to many words by chance, so only a plain slip in a common word beats one.
"""

from rapidfuzz.distance import OSA

from ngramdb.lm.protocol import LanguageModel
from ngramdb.results import log10
from ngramdb.spelling.lexicon import LEAST_LOG10
from ngramdb.spelling.trust import TrustedWords
from ngramdb.tokens.symbols import START, UNKNOWN

_NAME, _TRUST_IN_LETTERS = 4.4, 0.3  # a name costs this, and a part of what its letters do
_BEFORE_CAPITAL = 1.2  # taken off if the next word may be its surname
_UNLIKE_PRONOUN = 1.0  # added if what follows it is judged as after any unknown word

# These are added to the slip that would make a word of it.
_TO_OTHER_NAME = 2.0
_PER_TENTH_RARER, _COMMON = 0.4, -3.5  # below this log10 share of the text
_PER_LETTER, _LONG = -0.4, 6  # for each letter beyond these: a long name is seldom near a word
_FAR = 1.4  # if it takes several edits, or one of the first letter or of a last vowel
_SWAP, _RARE = -1.3, -4.0  # a name is seldom a word with two letters swapped, unless it is rare


class OpeningNames:
    """The costs of reading a sentence's first word as a name, or as a slip, for one model."""

    def __init__(self, model: LanguageModel) -> None:
        self._words = model.derived(TrustedWords)
        stand_ins = {UNKNOWN: _UNLIKE_PRONOUN}
        if (pronoun := model.tokenizer.spell("He")) in self._words.forms("he"):
            stand_ins[pronoun] = 0.0
        # A stand-in says what may follow a name, and not how often a sentence starts with one.
        self._stand_ins = {
            token: cost + _log10_as_first(model, token) for token, cost in stand_ins.items()
        }

    def as_name(self, word: str, before_capital: bool) -> dict[str, float]:
        """Return the tokens that may stand in for a word if it is a name, each with its cost."""
        letters = self._words.main.new_words.log10_prob(word.removesuffix("'s"))
        cost = _NAME - _TRUST_IN_LETTERS * letters - _BEFORE_CAPITAL * before_capital
        return {token: cost + more for token, more in self._stand_ins.items()}

    def reluctance(self, word: str, meant: str) -> float:
        """Return what is added to the cost of changing a word that may be a name into another."""
        is_name = not any(map(str.islower, self._words.forms(meant)))
        share = self._words.main.log10.get(meant, _COMMON)
        cost = _TO_OTHER_NAME * is_name + _PER_TENTH_RARER * max(_COMMON - share, 0)
        cost += _PER_LETTER * max(len(word) - _LONG, 0)
        edits = OSA.distance(word, meant)
        if edits == 1 and sorted(word) == sorted(meant):
            return cost + _SWAP * (share > _RARE)
        has_other_end = word[0] != meant[0] or (word[-1] != meant[-1] and word[-1] in "aiouy")
        return cost + _FAR * (edits > 1 or has_other_end)


def _log10_as_first(model: LanguageModel, token: str) -> float:
    ids = model.vocabulary.encode_few([START, token])[-model.order :]
    return max(log10(model.probability(ids)[0]), LEAST_LOG10)
