"""The error model of typing. Each cost is minus the log10 probability of making a slip.

People drop and double letters, mix up vowels, hit a neighbouring key and spell by ear far more
often than they hit a key at random, and they seldom get the first letter wrong. The keyboard is
QWERTY and the sounds are English. Other scripts get the plain costs.
"""

import math
import re

RUN_TOGETHER = 3.6  # a space left out
SPLIT = 4.0  # a space too many

_NO_APOSTROPHE, _DOUBLING, _DROP, _SWAP = 1.3, 2.0, 2.9, 2.9
_NEAR_MISS, _SUBSTITUTION = 3.2, 4.1  # a wrong letter: an easily confused one, or any other
_NEAR_EXTRA, _EXTRA = 3.5, 4.1  # an extra letter: a vowel or a neighbouring key, or any other
_NEW_SYLLABLE = (
    6.5  # a vowel for a silent e, which makes a name or a new word more often than a slip
)
_FIRST_LETTER = 0.4  # added if the first letter is wrong
_BY_EAR, _BY_EAR_PER_EDIT = 1.65, 1.3  # a spelling that sounds the same

_VOWELS = "aeiouy"
_KEYS = {
    key: (row, column + row / 3)
    for row, keys in enumerate(["qwertyuiop", "asdfghjkl", "zxcvbnm"])
    for column, key in enumerate(keys)
}
_NEIGHBOURS = {(a, b) for a in _KEYS for b in _KEYS if math.dist(_KEYS[a], _KEYS[b]) < 1.3}
_CONFUSED = _NEIGHBOURS | {
    (a, b) for group in (_VOWELS, "csz", "ckq", "gj", "mn", "dt") for a in group for b in group
}

# Rules that bring the spellings of a sound together, applied in order. Capitals are new sounds.
_SOUNDS = [
    (re.compile(spelling, re.MULTILINE), sound)
    for spelling, sound in [
        (r"'|^[kg](?=n)|^w(?=r)|^p(?=s)|(?<=m)[bn]$|(?:(?<=[wr])|(?<=^g))h", ""),
        (r"(?<=[nrtc]ou)gh(?!t)|(?<=lau)gh|ph", "f"),
        (
            r"(?<=[aeiou])gh|(?<=ou)l(?=d)|(?<=a)l(?=[kfm])|(?<=[sf])t(?=en|le)|(?<=i)g(?=n$|ned)",
            "",
        ),
        (r"(?<=s)ch(?=[oe])|ch(?=r)", "k"),
        (r"t?ch|sh|(?:[tc]|ss?)i(?=[aou])|(?<=o)ce(?=an)|(?<=.)[ts](?=ure)", "C"),
        (r"s?c(?=[eiy])|z", "s"),
        (r"d?g(?=[eiy])", "j"),
        (r"x", "ks"),
        (r"qu", "kw"),
        (r"[cq]", "k"),
        (r"(?:(?<=[kpfsC])e?d|(?<=[kp])t)$", "t"),
        (r"(?<=[^\naeiouytd])e(?=d$)|(?<=[^\naeiouysCj])e(?=s$|ly$)", ""),
        (r"(?<=[^\naeiouy])le(?=[sd]?$)", "al"),
        (r"(?<=[^\naeiouy])e$", ""),
        (r"[aeiouy]+(?:w(?![aeiouy]))?(?:r+(?![aeiouy]))?", "a"),
        (r"(.)\1+", r"\1"),
        (r"(?:(?<=a[^\na])|(?<=a[^\na]{2}))a(?=[^\na])", ""),  # likely to be unstressed
        (r"(.)\1+", r"\1"),
    ]
]


def sound_keys(words: list[str]) -> list[str]:
    """Return a phonetic key for each lower-case word, shared by words that sound roughly alike."""
    text = "\n".join(words)
    for spelling, sound in _SOUNDS:
        text = spelling.sub(sound, text)
    return text.split("\n") if words else []


def slip_cost(typed: str, meant: str, edits: int, sounds_alike: bool) -> float:
    """Return the cost of typing `typed` for `meant`, two words that are `edits` edits apart."""
    cost = _edit_cost(typed, meant, 0, 0, edits) if edits <= 2 else math.inf
    if sounds_alike:
        cost = min(cost, _BY_EAR + _BY_EAR_PER_EDIT * edits)
    return cost + _FIRST_LETTER * (typed[0] != meant[0])


def _edit_cost(typed: str, meant: str, i: int, j: int, edits: int) -> float:
    """Return the least cost of typing `typed[i:]` for `meant[j:]` with at most `edits` edits."""
    if typed[i:] == meant[j:]:
        return 0.0
    if not edits:
        return math.inf
    while typed[i : i + 1] == meant[j : j + 1]:
        i, j = i + 1, j + 1
    hit, due = typed[i : i + 1], meant[j : j + 1]
    ways = []
    if hit:
        ways.append((_extra_cost(typed, i), 1, 0))
    if due:
        ways.append((_drop_cost(meant, j), 0, 1))
    if hit and due:
        ways.append((_substitution_cost(hit, meant, j), 1, 1))
        if typed[i + 1 : i + 2] == due and meant[j + 1 : j + 2] == hit:
            ways.append((_SWAP, 2, 2))
    return min(cost + _edit_cost(typed, meant, i + a, j + b, edits - 1) for cost, a, b in ways)


def _substitution_cost(hit: str, meant: str, place: int) -> float:
    """Return the cost of typing the character `hit` for the one at `meant[place]`."""
    if meant[place:] == "e" and hit in "aiou" and len(meant) > 3:
        return _NEW_SYLLABLE
    return _NEAR_MISS if (hit, meant[place]) in _CONFUSED else _SUBSTITUTION


def _drop_cost(meant: str, place: int) -> float:
    """Return the cost of leaving out the character at `meant[place]`."""
    if meant[place] == "'":
        return _NO_APOSTROPHE
    return _DOUBLING if meant[place] == meant[place - 1 : place] else _DROP


def _extra_cost(typed: str, place: int) -> float:
    """Return the cost of typing the unwanted character at `typed[place]`."""
    extra, before, after = typed[place], typed[place - 1 : place], typed[place + 1 : place + 2]
    if extra == before:
        return _DOUBLING
    near = extra in _VOWELS or (extra, before) in _NEIGHBOURS or (extra, after) in _NEIGHBOURS
    return _NEAR_EXTRA if near else _EXTRA
