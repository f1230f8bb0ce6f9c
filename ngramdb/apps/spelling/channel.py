"""The error model of typing. Each cost is minus the log10 probability of making a slip.

People drop and double letters, mix up vowels, hit a neighbouring key and spell by ear far more
often than they hit a key at random, and they seldom get the first letter wrong. The keyboard is
QWERTY and the sounds are English. Other scripts get the plain costs.
"""

import math
import re

from rapidfuzz.distance import OSA

RUN_TOGETHER = 3.4  # a space left out
SPLIT = 4.0  # a space too many

_APOSTROPHE, _DOUBLING, _DROP, _SWAP = 1.3, 2.0, 2.6, 2.7
_NEAR_MISS, _SUBSTITUTION = 3.4, 4.1  # a wrong letter: an easily confused one, or any other
_NEAR_EXTRA, _EXTRA = 3.5, 4.1  # an extra letter: a vowel or a neighbouring key, or any other
_NEW_SYLLABLE = 6.5  # a vowel for a silent e, which more often makes a name or a new word
_FIRST_LETTER = 0.4  # added if the first letter is wrong
# A spelling that sounds alike costs this, and more for each other letter and each other sound.
_BY_EAR, _PER_LETTER, _PER_SOUND = 1.2, 0.7, 1.6

_VOWELS = "aeiouy"
_KEYS = {
    key: (row, column + row / 3)
    for row, keys in enumerate(["qwertyuiop", "asdfghjkl", "zxcvbnm"])
    for column, key in enumerate(keys)
}
_NEIGHBOURS = {(a, b) for a in _KEYS for b in _KEYS if math.dist(_KEYS[a], _KEYS[b]) < 1.3}
_CONFUSED = _NEIGHBOURS | {
    (a, b)
    for group in (_VOWELS, "csz", "ckq", "gj", "mn", "dt", "bd")
    for a in group
    for b in group
}

Rules = list[tuple[re.Pattern[str], str]]


def _rules(*pairs: tuple[str, str]) -> Rules:
    """Compile rules for a text with a word on each line. `_` is a consonant, and `@` a vowel."""
    return [
        (re.compile(old.replace("_", r"[^\naeiouyAEIOU]").replace("@", "[aeiouy]"), re.M), new)
        for old, new in pairs
    ]


# Rules that bring the spellings of a sound together, applied in order. Capitals are new sounds.
_CONSONANTS = _rules(
    (r"'|^[kg](?=n)|^w(?=r)|^p(?=s)|(?<=m)[bn]$|(?:(?<=[wr])|(?<=^g))h", ""),
    (r"(?<=[nrtc]ou)(?<!throu)gh(?!t)|(?<=lau)gh|ph", "f"),
    (r"(?<=i)(?:gh|g(?=n$|ned))", "y"),
    (r"oul(?=d)", "oo"),
    (r"(?<=[aeou])gh|(?<=a)l(?=[kfm])|(?<=[sf])t(?=en|le)", ""),
    (r"(?<=s)ch(?=[oe])|ch(?=r)", "k"),
    (r"t?ch|sh|(?:[tc]|ss?)i(?=[aou])|(?<=o)ce(?=an)|(?<=.)[ts](?=ure)", "C"),
    (r"s?c(?=[eiy])|z", "s"),
    (r"d?g(?=[eiy])|dg", "j"),
    (r"x", "ks"),
    (r"qu", "kw"),
    (r"[cq]", "k"),
    (r"^(_+(?:e(?=[sd]$)|(?=e$)))(.)", r"\1\2\2"),  # so that a word's only vowel is no ending
)
_ENDINGS = _rules(
    (r"(?:(?<=[kpfsC])e?d|(?<=[kp])t)$", "t"),
    (r"(?<=_)(?<![td])e(?=d$)|(?<=_)(?<![sCj])e(?=s$|ly$)", ""),
    (r"(?<=_)le(?=[sd]?$)", "al"),
    (r"(?<=_)e$", ""),
)
_ANY_VOWEL = _rules(
    (r"@+(?:w(?!@))?(?:r+(?!@))?", "a"),
    (r"(.)\1+", r"\1"),
    (r"(?:(?<=a[^\na])|(?<=a[^\na]{2}))a(?=[^\na])", ""),  # likely to be unstressed
    (r"(.)\1+", r"\1"),
)
_LONG_VOWELS = _rules(
    (r"(?<!@)([aeiou])(?=_(?:e[sd]?|ely|ing)$)", r"\1e"),  # as a silent e makes it
    (r"^(_+)y$", r"\1I"),
    (r"(?<=...)ie(?=[sd]$)", "i"),
    (r"a[eiy](?!r)|eiy?(?!r)|(?<=^th)ey", "A"),
    (r"iy|ie(?=_?(?:e[sd]?|ely|ing)?$)|ye", "I"),
    (r"e[eaiy]|a[ei]|ie|y$", "E"),
    (r"(?:o[aeou]?r+|a[uw]r?)(?!@)|oer|a[uw]", "or"),
    (r"oo|e[uw]|u[ei]|o?u$", "U"),
    (r"o[ae]|ow?$", "O"),
    (r"o[uw]", "ow"),
    (r"y", "i"),
)
_WEAK_VOWELS = _rules(
    (r"(.)\1+", r"\1"),
    (r"[eiu](?=r(?!@))", ""),
    (r"(?<=.._)[aeiou]r?(?=_{0,2}$)", ""),  # in a last syllable
)
_ROUGH = _CONSONANTS + _ENDINGS + _ANY_VOWEL
_CLOSE = _CONSONANTS + _LONG_VOWELS + _ENDINGS + _WEAK_VOWELS


def sound_keys(words: list[str], rules: Rules = _ROUGH) -> list[str]:
    """Return a phonetic key for each lower-case word, shared by words that sound roughly alike."""
    text = "\n".join(words)
    for spelling, sound in rules:
        text = spelling.sub(sound, text)
    return text.split("\n") if words else []


def slip_costs(typed: str, edits: dict[str, int], alike: list[str]) -> dict[str, float]:
    """Return the cost of typing `typed` for each of some words, given their `edits` from it.

    Those that sound roughly `alike` may have been spelled by ear, the more so if the vowels agree.
    """
    costs = {
        meant: _edit_cost(typed, meant, 0, 0, number) if number <= 2 else math.inf
        for meant, number in edits.items()
    }
    heard, *keys = sound_keys([typed, *alike], _CLOSE) if alike else [""]
    for meant, key in zip(alike, keys, strict=True):
        by_ear = _BY_EAR + _PER_LETTER * edits[meant] + _PER_SOUND * OSA.distance(heard, key)
        costs[meant] = min(costs[meant], _APOSTROPHE if same_letters(typed, meant) else by_ear)
    return {meant: cost + _FIRST_LETTER * (typed[0] != meant[0]) for meant, cost in costs.items()}


def same_letters(typed: str, meant: str) -> bool:
    """Return whether a word was typed with its apostrophe left out or misplaced."""
    return "'" in meant and typed.replace("'", "") == meant.replace("'", "")


def _edit_cost(typed: str, meant: str, i: int, j: int, edits: int) -> float:
    """Return the least cost of typing `typed[i:]` for `meant[j:]`, which takes `edits` edits."""
    if typed[i:] == meant[j:]:
        return 0.0
    while typed[i : i + 1] == meant[j : j + 1]:
        i, j = i + 1, j + 1
    hit, due = typed[i : i + 1], meant[j : j + 1]

    def fits(typed_letters: int, meant_letters: int) -> bool:
        return OSA.distance(typed[i + typed_letters :], meant[j + meant_letters :]) < edits

    ways = []
    if hit and fits(1, 0):
        ways.append((_extra_cost(typed, i), 1, 0))
    if due and fits(0, 1):
        ways.append((_drop_cost(meant, j), 0, 1))
    if hit and due and fits(1, 1):
        ways.append((_substitution_cost(hit, meant, j), 1, 1))
    if hit and due and typed[i : i + 2] == meant[j : j + 2][::-1] and fits(2, 2):
        ways.append((_SWAP, 2, 2))
    costs = (cost + _edit_cost(typed, meant, i + a, j + b, edits - 1) for cost, a, b in ways)
    return min(costs, default=math.inf)


def _substitution_cost(hit: str, meant: str, place: int) -> float:
    """Return the cost of typing the character `hit` for the one at `meant[place]`."""
    if meant[place:] == "e" and hit in "aiou" and len(meant) > 3:
        return _NEW_SYLLABLE
    return _NEAR_MISS if (hit, meant[place]) in _CONFUSED else _SUBSTITUTION


def _drop_cost(meant: str, place: int) -> float:
    """Return the cost of leaving out the character at `meant[place]`."""
    if meant[place] == "'":
        return _APOSTROPHE
    return _DOUBLING if meant[place] == meant[place - 1 : place] else _DROP


def _extra_cost(typed: str, place: int) -> float:
    """Return the cost of typing the unwanted character at `typed[place]`."""
    extra, before, after = typed[place], typed[place - 1 : place], typed[place + 1 : place + 2]
    if extra == before:
        return _DOUBLING
    near = extra in _VOWELS or (extra, before) in _NEIGHBOURS or (extra, after) in _NEIGHBOURS
    return _NEAR_EXTRA if near else _EXTRA
