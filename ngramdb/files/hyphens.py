"""Telling the hyphen of a word that a line's end has divided from that of a compound."""

import re
from itertools import pairwise

# Readers put one of these noncharacters in place of a hyphen at a line's end. PDFium uses the first
# itself, and the second is for a file which states that the word goes on.
END_HYPHEN, INNER_HYPHEN = "\ufffe", "\uffff"

_MARK = re.compile(f"[{END_HYPHEN}{INNER_HYPHEN}]")
_HYPHEN = re.compile(f"[{END_HYPHEN}{INNER_HYPHEN}-]")
_WORD = re.compile(f"[\\w{END_HYPHEN}{INNER_HYPHEN}-]+")
_BEFORE_CONJUNCTION = re.compile(r"\w+-(?:and|or|und|oder)")
_COMPOUND = re.compile(r"(?:self|well|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)-", re.IGNORECASE)


def rejoined(texts: list[str]) -> list[str]:
    """Return texts without their marked hyphens, but for those that the other words bear out."""
    if not any(map(_MARK.search, texts)):
        return texts
    words = {word for text in texts for word in _WORD.findall(text.lower())}

    def mended(match: re.Match[str]) -> str:
        if not _MARK.search(word := match[0]):
            return word
        joined, compound = _MARK.sub("", word), _MARK.sub("-", word)
        if any(_is_no_division(*pair) for pair in pairwise(_MARK.split(word))):
            return compound
        if joined.lower() in words:
            return joined
        if _BEFORE_CONJUNCTION.fullmatch(compound):
            return _MARK.sub("- ", word)
        is_made_of_words = END_HYPHEN in word and words.issuperset(_HYPHEN.split(word.lower()))
        is_compound = is_made_of_words or compound.lower() in words or _COMPOUND.match(compound)
        return compound if is_compound else joined

    return [_WORD.sub(mended, text) if _MARK.search(text) else text for text in texts]


def _is_no_division(before: str, after: str) -> bool:
    """Return whether no printer would divide a word there, as in 1914-18 or Anglo-Saxon."""
    last, first = before[-1:], after[:1]
    return not first or last.isdigit() or first.isdigit() or (last.islower() and first.isupper())
