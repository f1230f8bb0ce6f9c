"""Where a writer puts spaces: between words and punctuation, and between scripts that have none."""

import re
import unicodedata
from collections.abc import Sequence

TITLES = ("mr", "mrs", "ms", "dr", "prof")  # whose full stop ends no sentence

_NO_SPACE_BEFORE = frozenset(".,;:!?%…।॥،؛؟۔።፣։")
_NO_SPACE_AFTER = frozenset("$£€¥₹#@¿¡")
_NO_SPACE_AROUND = frozenset("-/—፡")
_CLOSERS = {  # for each opening quotation mark, the marks that can close it
    '"': '"',
    "'": "'",
    "‘": "'",
    "‚": "‘'",
    "“": "”",
    "„": "“”",
    "”": "”",
    "«": "»",
    "»": "«",
    "‹": "›",
}
_QUOTES = frozenset("".join([*_CLOSERS, *_CLOSERS.values()]))
_NO_APOSTROPHE = "closing '"

# Thai, Lao, Tibetan, Burmese, Khmer, and Chinese and Japanese with their punctuation. Not Korean.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u2e80-\u312f\u31f0-\u31ff\u3400-\u9fff\uf900-\ufaff"
    "\uff01-\uff9f\U00020000-\U0003ffff]"
)


def runs_together(before: str, after: str) -> bool:
    """Return whether two pieces of text meet in a script that is written without spaces."""
    return bool(_UNSPACED.match(before[-1:]) and _UNSPACED.match(after))


def spaced_as_written(tokens: Sequence[str]) -> str:
    """Join words and punctuation marks into text, with spaces where a writer would put them."""
    pieces: list[str] = []
    open_quotes: list[str] = []
    glued, last_closers = True, _last_closers(tokens)
    for place, token in enumerate(tokens):
        category = unicodedata.category(token) if len(token) == 1 else ""
        opens, closes = category == "Ps", category == "Pe"
        if token in _QUOTES:
            closes = bool(open_quotes) and token in _CLOSERS[open_quotes[-1]]
            if closes:
                token = "’" if open_quotes.pop() + token == "‘'" else token
            else:
                opens = _opens_quotation(tokens, place, last_closers)
                closes = not opens
                if opens:
                    open_quotes.append(token)
        if category.startswith("P") and _UNSPACED.match(token):  # it has its space built in
            opens = closes = True
        if token in _NO_SPACE_AROUND or _inside_a_number(tokens, place):
            opens = closes = True
        if not (glued or closes or token in _NO_SPACE_BEFORE or runs_together(pieces[-1], token)):
            pieces.append(" ")
        pieces.append(token)
        glued = opens or token in _NO_SPACE_AFTER
    return "".join(pieces)


def _last_closers(tokens: Sequence[str]) -> dict[str, int]:
    """Return the last place of each quotation mark, and of the last `'` that is no apostrophe."""
    last = {}
    for place, token in enumerate(tokens):
        if token in _QUOTES:
            last[token] = place
            if token == "'" and not _may_be_apostrophe(tokens, place):
                last[_NO_APOSTROPHE] = place
    return last


def _opens_quotation(tokens: Sequence[str], place: int, last_closers: dict[str, int]) -> bool:
    """Return whether a quotation mark that closes no quotation opens one.

    It may instead be an apostrophe, or a stray closing mark.
    """
    mark = tokens[place]
    if mark not in _CLOSERS or place == len(tokens) - 1:
        return False
    if mark == "'" and _may_be_apostrophe(tokens, place):
        return last_closers.get(_NO_APOSTROPHE, 0) > place
    return mark not in "”»" or any(last_closers.get(each, 0) > place for each in _CLOSERS[mark])


def _may_be_apostrophe(tokens: Sequence[str], place: int) -> bool:
    """Return whether the mark at `place` may end a word, as in `dogs' bowl` or `goin' home`."""
    return 0 < place < len(tokens) - 1 and tokens[place - 1].lower().endswith(("s", "in"))


def _inside_a_number(tokens: Sequence[str], place: int) -> bool:
    """Return whether the token at `place` joins two numbers, as in `10:30` or `1914–18`."""
    inside = tokens[place] in (":", "–") and 0 < place < len(tokens) - 1
    return inside and tokens[place - 1][-1].isdigit() and tokens[place + 1][0].isdigit()
