"""Making text that looks the same be the same."""

import re
import unicodedata

from ngramdb.errors import InputError

# Byte order marks, soft hyphens, zero-width spaces, direction marks and DOS's end-of-file mark.
# Zero-width joiners stay: they are part of the spelling in Persian, Hindi and emoji.
_INVISIBLE = re.compile("[\x1a\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
# Thai, Lao, Burmese and Khmer mark the end of a word with a zero-width space.
_ZERO_WIDTH_WORD_END = re.compile("\u200b(?<=[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff].)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def normalize(text: str, lowercase: bool = False) -> str:
    """NFC, without invisible characters."""
    if text.isascii():
        return (text.lower() if lowercase else text).replace("\x1a", "")
    if surrogate := _SURROGATE.search(text):
        raise not_unicode(surrogate[0])
    text = _INVISIBLE.sub("", _ZERO_WIDTH_WORD_END.sub(" ", text))
    return unicodedata.normalize("NFC", text.lower() if lowercase else text)


def clean_label(label: str | int) -> str:
    """A model's name or a class label, without stray spaces."""
    return " ".join(normalize(str(label).replace("\0", " ")).split())


def not_unicode(surrogate: str) -> InputError:
    return InputError(
        f"the text holds U+{ord(surrogate):04X}, a lone surrogate, which is what is left of a "
        "byte that could not be decoded; decode the text with the right encoding"
    )
