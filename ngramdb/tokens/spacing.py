"""Tokens back to text, as a person would write it."""

import unicodedata
from collections.abc import Sequence

_NO_SPACE_BEFORE = frozenset(".,;:!?%…।。，、！？；：")
_NO_SPACE_AFTER = frozenset("$£€#@¿¡。，、！？；：")
_NO_SPACE_AROUND = frozenset("-/—")


def spaced_as_written(tokens: Sequence[str]) -> str:
    """Words and punctuation marks, with spaces where a writer would put them."""
    pieces: list[str] = []
    open_quotes: set[str] = set()
    glued = True
    for token in tokens:
        category = unicodedata.category(token[0]) if len(token) == 1 else ""
        opens, closes = category in ("Ps", "Pi"), category in ("Pe", "Pf")
        if token in ("'", '"'):
            closes = token in open_quotes
            opens = not closes
            open_quotes ^= {token}
        attached = closes or token in _NO_SPACE_BEFORE or token in _NO_SPACE_AROUND
        if not (glued or attached or (_unspaced(token[0]) and _unspaced(pieces[-1][-1]))):
            pieces.append(" ")
        pieces.append(token)
        glued = opens or token in _NO_SPACE_AFTER or token in _NO_SPACE_AROUND
    return "".join(pieces)


def _unspaced(character: str) -> bool:
    return unicodedata.name(character, "").startswith(("CJK", "HIRAGANA", "KATAKANA", "THAI"))
