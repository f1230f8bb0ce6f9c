"""Telling the hyphen of a word that a line's end has divided from that of a compound."""

from itertools import pairwise

import regex  # whose \w includes combining marks

# Readers put one of these noncharacters in place of a hyphen at a line's end. PDFium uses the first
# itself, and the second is for a file which states that the word goes on.
END_HYPHEN, INNER_HYPHEN = "\ufffe", "\uffff"

_MARK = regex.compile(f"[{END_HYPHEN}{INNER_HYPHEN}]")
_HYPHEN = regex.compile(f"[{END_HYPHEN}{INNER_HYPHEN}-]")
_WORD = regex.compile(f"[\\w{END_HYPHEN}{INNER_HYPHEN}-]+")
# As in "pre- and post-war". Only the next word's hyphen tells that from "thous-and".
_BEFORE_CONJUNCTION = regex.compile(rf"\w+{END_HYPHEN}(?:(?:and|or)\s+\w+-|(?:und|oder)\s)")
_COMPOUND = regex.compile(
    r"(?i)(?:self|well|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)-(?!hood|ing|ish|less|ness)"
)


def rejoined(texts: list[str]) -> list[str]:
    """Return texts without their marked hyphens, but for those that the other words bear out."""
    if not any(map(_MARK.search, texts)):
        return texts
    words = {word for text in texts for word in _WORD.findall(text.lower())}

    def mended(match: regex.Match[str]) -> str:
        if not _MARK.search(word := match[0]):
            return word
        joined, compound = _MARK.sub("", word), _MARK.sub("-", word)
        if any(_is_no_division(*pair) for pair in pairwise(_MARK.split(word))):
            return compound
        if joined.lower() in words:
            return joined
        if _BEFORE_CONJUNCTION.match(match.string, match.start()):
            return _MARK.sub("- ", word)
        is_made_of_words = END_HYPHEN in word and words.issuperset(_HYPHEN.split(word.lower()))
        is_compound = is_made_of_words or compound.lower() in words or _COMPOUND.match(compound)
        return compound if is_compound else joined

    return [_WORD.sub(mended, text) if _MARK.search(text) else text for text in texts]


def _is_no_division(before: str, after: str) -> bool:
    """Return whether no printer would divide a word there, as in 1914-18 or Anglo-Saxon."""
    last, first = before[-1:], after[:1]
    return not first or last.isdigit() or first.isdigit() or (last.islower() and first.isupper())
