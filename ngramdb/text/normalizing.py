"""Unicode normalisation, so that texts that look the same are the same."""

import re
import unicodedata

from ngramdb import limits
from ngramdb.errors import InputError

# Byte order marks, soft hyphens, zero-width spaces, direction marks and DOS's end-of-file mark.
# Zero-width joiners stay: they are part of the spelling in Persian, Hindi and emoji.
_INVISIBLE = re.compile("[\x1a\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
# Thai, Lao, Burmese and Khmer mark the end of a word with a zero-width space.
_ZERO_WIDTH_WORD_END = re.compile("\u200b(?<=[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff].)")
_SYMBOLS_OR_MARKS = re.compile(r"[^\x00-\u02ff\w]{32,}")
_SURROGATE = re.compile("[\ud800-\udfff]")


def normalize(text: str, lowercase: bool = False) -> str:
    """Return text in NFC, without invisible characters, and in lower case if asked."""
    if text.isascii():
        return (text.lower() if lowercase else text).replace("\x1a", "")
    require_unicode(text)
    text = _INVISIBLE.sub("", _ZERO_WIDTH_WORD_END.sub(" ", text))
    if len(text) > limits.MAX_MARKS:
        _limit_marks(text)
    return unicodedata.normalize("NFC", text.lower() if lowercase else text)


def lowered(text: str) -> str:
    """Return a text in lower case, without the dot that `lower` leaves on a Turkish İ."""
    return text.replace("İ", "i").lower()


def folded(text: str) -> str:
    """Return a text without the differences of letter case, to compare it and not to show it."""
    return text.replace("İ", "i").casefold()


def plainest(text: str) -> str:
    """Return a text without any of the differences that some tokenizer or setting ignores."""
    text = "".join(normalize("".join(text.replace("\0", "").split())).split())
    if not text.isascii():
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
        text = text.replace("’", "'").replace("i\u0307", "i").replace(" ", "")
    return text.casefold()


def require_unicode(text: str) -> None:
    """Raise InputError if a string holds a lone surrogate, which UTF-8 can't encode."""
    if surrogate := _SURROGATE.search(text):
        raise not_unicode(surrogate[0])


def _limit_marks(text: str) -> None:
    """Raise InputError if the text has too many combining marks in a row.

    NFC puts marks in order in quadratic time, during which Ctrl-C has no effect.
    """
    for run in _SYMBOLS_OR_MARKS.findall(text):
        if len(run) > limits.MAX_MARKS:
            kinds = "".join(unicodedata.category(character)[0] for character in run)
            if "M" * (limits.MAX_MARKS + 1) in kinds:
                raise InputError(
                    f"the text has more than {limits.MAX_MARKS:,} combining marks in a row, which "
                    "is past the limit; take them out"
                )


def clean_label(label: str | int) -> str:
    """Return a model's name or a class label normalised, and without stray white space."""
    return " ".join(normalize(str(label).replace("\0", " ")).split())


def not_unicode(surrogate: str) -> InputError:
    """Return the error for text that holds half of a surrogate pair."""
    return InputError(
        f"the text holds U+{ord(surrogate):04X}, a lone surrogate, which is what is left of a "
        "byte that could not be decoded; decode the text with the right encoding"
    )
