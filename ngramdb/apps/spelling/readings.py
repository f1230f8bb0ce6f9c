"""The ways in which a typed word can be read, each with a cost: minus the log10 of its odds.

A sentence's first word may be a name. A name is about as likely there however it is spelled, and
what follows it is much like what follows a pronoun. Names are near to many words by chance, so only
a plain slip in a common word beats one.
"""

import math
import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from rapidfuzz.distance import OSA

from ngramdb.apps.spelling.channel import RUN_TOGETHER, SPLIT, same_letters
from ngramdb.apps.spelling.known_words import LEAST_LOG10, TrustedWords, compared
from ngramdb.lm.protocol import LanguageModel
from ngramdb.results import log10
from ngramdb.text.symbols import START, UNKNOWN

# An unknown word costs this, and a part of what its letters do: new words, and above all names, are
# spelled more freely than the words that the model knows.
_NEW_WORD, _TRUST_IN_LETTERS, _TRUST_IN_NAMES = 2.45, 0.67, 0.45
_USUAL_UNSEEN_SHARE = 0.003  # of a model of some million words, for which the costs were chosen
_PER_TENTH_UNSEEN = 3.0  # added for a lexicon that lacks a tenth as many of a text's words
_NO_NAME = 1.2  # added if it has no capital, where the model's names have capitals
_RECURRING = 1.5  # taken off if its text has it more than once
_VARIANT = 1.5  # taken off a regular inflection or a British spelling of a known word
_COMPOUND = 1.0  # taken off if it is made of two words that are neither rare nor common
_RAREST, _RARE, _COMMON = -6.1, -5.5, -3.0  # log10 shares of the text

# These are added to any change of a word: if it is known, or if its capitals suggest a name.
_REAL_WORD, _NAME, _LONG_NAME, _IN_CAPITALS = 0.7, 3.5, 2.0, 0.5
_LONGEST_SHORT_NAME = 5  # also that of an abbreviation in capitals, which is never changed
_PLAIN_SLIP = 3.5  # a short name is near to many words, so it is changed for no costlier slip
_SPLIT_NAME = 1.0  # added to the cost of making two words of a possible name
_OTHER_CASE = 1.0
_SELDOM = -5.3  # a word with a smaller log10 share is often a name, so a change to it costs more

# A name at the start costs this, and a part of what its letters do.
_START_NAME, _START_TRUST_IN_LETTERS = 4.4, 0.3
_BEFORE_CAPITAL = 1.2  # taken off if the next word may be its surname
_UNLIKE_PRONOUN = 1.0  # added if what follows it is judged as after any unknown word

# These are added to the slip that would make a word of it.
_TO_OTHER_NAME = 2.0
_PER_TENTH_RARER, _START_COMMON = 0.4, -3.5  # below this log10 share of the text
_PER_LETTER, _LONG = -0.4, 6  # for each letter beyond these: a long name is seldom near a word
_FAR = 1.4  # if it takes several edits, or one of the first letter or of a last vowel
# A name is seldom a word with two letters swapped, unless it is rare.
_SWAP, _START_RARE = -1.3, -4.0

_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_VARIANTS = [  # English patterns, each with what turns it into the plain word
    (re.compile(pattern), plain)
    for pattern, plain in [
        (r"(?<=\w{3}[^sxyh])s$", ""),
        (r"^([^aeiou]+[aeiou]([bdgmnprt]))\2(?:ing|ed|ers?)$", r"\1"),
        (r"(?<=\w\w)([aeiou]{2}[^aeiou]|[^aeiou]{2})(?:ing|ed|[eo]rs?)$", r"\1"),
        (r"(?<=\w\w[^aeiou])(?:ing|ed|ers?)$", "e"),
        (r"(?<=\w{4})is(?=e[sd]?$|ing$|ation)", "iz"),
        (r"(?<=\w{3})our(?=s?$|ed$|ite|able)", "or"),
    ]
]


class Setting(Enum):
    """Where a word stands, as far as that changes what its capitals mean."""

    INSIDE = auto()  # a sentence
    OPENING = auto()  # a sentence, or a headline in which every word has a capital
    BEFORE_CAPITAL = auto()  # opening either, where the next word may be a surname
    SHOUTING = auto()  # among words in capitals


_OPENINGS = Setting.OPENING, Setting.BEFORE_CAPITAL


class Spelling(NamedTuple):
    """One way to read a place of a typed line: its tokens, and the cost of the slip.

    `new` is the text to put there, or None if it stays. `places` is 2 if the reading joins this
    place with the next.
    """

    tokens: tuple[str, ...]
    cost: float = 0.0
    new: str | None = None
    places: int = 1


class Speller:
    """A maker of the readings of typed words, which caches them for one model."""

    def __init__(self, model: LanguageModel) -> None:
        self._tokenizer, self._words = model.tokenizer, model.derived(TrustedWords)
        # `<unk>` says how well a new word fits its context, but not how common such words are.
        self._unknown_log10 = _log10(model, UNKNOWN)
        rarity = math.log10(_USUAL_UNSEEN_SHARE / max(self._words.main.unseen_share, 1e-5))
        self._new_word = _NEW_WORD + self._unknown_log10 + _PER_TENTH_UNSEEN * max(rarity, 0)
        # A stand-in says what may follow a name, and not how often a sentence starts with one.
        self._name_stand_ins = {UNKNOWN: _UNLIKE_PRONOUN + _log10(model, START, UNKNOWN)}
        if (pronoun := model.tokenizer.spell("He")) in self._words.forms("he"):
            self._name_stand_ins[pronoun] = _log10(model, START, pronoun)
        self.readings = lru_cache(100_000)(self._readings)

    def is_misspelt(self, readings: list[Spelling]) -> bool:
        """Return whether a word is unknown, and likelier to be a slip even without its context."""
        kept, shares = readings[0], self._words.main.log10
        return kept.tokens == (UNKNOWN,) and any(
            shares[each.new] - each.cost > self._unknown_log10 - kept.cost
            for each in readings
            if each.new in shares
        )

    def joined(self, typed: str, setting: Setting) -> list[Spelling]:
        """Return a list with the reading of two typed words as one known word, if there is one."""
        whole = typed.replace(" ", "")
        word, reluctance = compared(self._tokenizer.spell(whole)), _reluctance(whole, setting)
        if reluctance == math.inf or not self._words.forms(word):
            return []
        return [self._reading([word], whole, SPLIT + reluctance)._replace(places=2)]

    def _readings(self, typed: str, setting: Setting, recurs: bool) -> list[Spelling]:
        """Return a typed word's readings: first as it stands, then as near words or two words."""
        words, word = self._words, compared(self._tokenizer.spell(typed))
        reluctance = _reluctance(typed, setting)
        cuts = ([word[:cut], word[cut:]] for cut in range(1, len(word)))
        splits = [parts for parts in cuts if all(map(words.forms, parts))]
        if words.forms(word):
            readings = [self._reading([word], typed, 0.0)._replace(new=None)]
            reluctance += _REAL_WORD
        elif stem := self._stem(word):
            return [Spelling((words.forms(stem)[0],))]
        else:
            cost = self._new_word_cost(word, splits, reluctance >= _LONG_NAME) - _RECURRING * recurs
            cost += _NO_NAME * (typed.islower() and words.main.is_cased)
            readings = [Spelling((UNKNOWN,), cost)]
        may_be_name = setting in _OPENINGS and typed[0].isupper() and not typed.isupper()
        if may_be_name:
            letters = words.main.new_words.log10_prob(word.removesuffix("'s"))
            cost = _START_NAME - _START_TRUST_IN_LETTERS * letters
            cost -= _BEFORE_CAPITAL * (setting is Setting.BEFORE_CAPITAL)
            readings += [Spelling((t,), cost + more) for t, more in self._name_stand_ins.items()]
        if reluctance < math.inf:
            for meant, cost in self._slips(word, reluctance, may_be_name):
                readings.append(self._reading([meant], typed, cost))
            cost = RUN_TOGETHER + reluctance + _SPLIT_NAME * may_be_name
            readings += [self._reading(parts, typed, cost) for parts in splits]
        return readings

    def _slips(
        self, word: str, reluctance: float, may_be_name: bool
    ) -> Iterator[tuple[str, float]]:
        """Yield the words that a typed one may be a slip for, each with the whole cost of that."""
        for meant, cost in self._words.near(word) if len(word) > 1 else ():
            rarity = max(_SELDOM - self._words.main.log10.get(meant, _SELDOM), 0)
            # Any word may lose its apostrophe, but many names end in s.
            if same_letters(word, meant) and (reluctance < _LONG_NAME or meant[-2:] != "'s"):
                yield meant, cost + rarity
            elif reluctance < _NAME or cost <= _PLAIN_SLIP:
                more = self._name_reluctance(word, meant) if may_be_name else 0.0
                yield meant, cost + rarity + reluctance + more

    def _name_reluctance(self, word: str, meant: str) -> float:
        """Return what is added to the cost of changing a word that may be a name into another."""
        is_name = not any(map(str.islower, self._words.forms(meant)))
        share = self._words.main.log10.get(meant, _START_COMMON)
        cost = _TO_OTHER_NAME * is_name + _PER_TENTH_RARER * max(_START_COMMON - share, 0)
        cost += _PER_LETTER * max(len(word) - _LONG, 0)
        edits = OSA.distance(word, meant)
        if edits == 1 and sorted(word) == sorted(meant):
            return cost + _SWAP * (share > _START_RARE)
        has_other_end = word[0] != meant[0] or (word[-1] != meant[-1] and word[-1] in "aiouy")
        return cost + _FAR * (edits > 1 or has_other_end)

    def _new_word_cost(self, word: str, splits: list[list[str]], is_name: bool) -> float:
        """Return the cost of an unknown word's being meant, given its splits into known words."""
        words = self._words
        trust = _TRUST_IN_NAMES if is_name else _TRUST_IN_LETTERS
        cost = self._new_word - trust * words.main.new_words.log10_prob(word)
        plain_forms = {pattern.sub(plain, word) for pattern, plain in _VARIANTS} - {word}
        if any(words.main.log10.get(plain, _RAREST) > _RAREST for plain in plain_forms):
            return cost - _VARIANT
        is_compound = any(
            all(len(part) > 2 and _RARE < words.main.log10.get(part, 0) < _COMMON for part in parts)
            for parts in splits
        )
        return cost - _COMPOUND * is_compound

    def _stem(self, word: str) -> str | None:
        """Return the known word in one with accents, a possessive, or an elision (`d'école`)."""
        if self._words.forms(plain := _ACCENT.sub("", normalize("NFD", word))):
            return plain
        head, _, tail = word.partition("'")
        if tail == "s" and len(head) > 2 and self._words.forms(head):
            return head
        is_elision = 0 < len(head) < 3 or head.endswith("qu")
        return tail if is_elision and len(tail) > 2 and self._words.forms(tail) else None

    def _reading(self, words: list[str], typed: str, cost: float) -> Spelling:
        """Return the reading of `typed` as some known words, written in the case that was typed.

        A word that the model lacks in that case is read as its commonest form, at an extra cost.
        """
        new, tokens = in_case_of(typed, " ".join(words)), []
        for word, written in zip(words, new.split(" "), strict=True):
            forms = self._words.forms(word)
            if (token := self._tokenizer.spell(written)) not in forms:
                token, cost = forms[0], cost + _OTHER_CASE / len(words)
            tokens.append(token)
        return Spelling(tuple(tokens), cost, new.replace("'", "’") if "’" in typed else new)


def _log10(model: LanguageModel, *tokens: str) -> float:
    """Return the log10 probability of the last of some tokens, after the others."""
    ids = model.vocabulary.encode_few(tokens)[-model.order :]
    return max(log10(model.probability(ids)[0]), LEAST_LOG10)


def _reluctance(typed: str, setting: Setting) -> float:
    """Return what is added to any change of a word, since its capitals suggest that it is meant."""
    if not typed[0].isupper() or (setting is Setting.SHOUTING and len(typed) > 2):
        return 0.0
    letters = typed.replace("’", "'").removesuffix("'s")
    if letters.isupper() and 1 < len(letters) <= _LONGEST_SHORT_NAME:
        return math.inf
    if len(typed) > 2 and (setting in _OPENINGS or typed.isupper()):
        return _IN_CAPITALS * typed.isupper()  # an opening name has readings of its own
    return _NAME if len(letters) <= _LONGEST_SHORT_NAME else _LONG_NAME


def in_case_of(typed: str, text: str) -> str:
    """Return `text` in capitals or capitalised if `typed` is, and otherwise unchanged."""
    if len(typed) > 1 and typed.isupper():
        return (text.replace("i", "İ") if "İ" in typed else text).upper()
    if not typed[0].isupper():
        return text
    return (typed[0] if compared(typed[0]) == text[0] else text[0].title()) + text[1:]
