"""Finding the words that a mistyped prefix may have been meant to start.

They are sought in the vocabulary's own index, so there is nothing to build after a write.
"""

from functools import cache
from string import ascii_lowercase

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.lm.protocol import LanguageModel
from ngramdb.tokens.tokenizer import Tokenizer

_SHORTEST, _LONGEST = 3, 40  # one edit would turn a shorter prefix into nearly any word


def in_any_case(tokenizer: Tokenizer, prefix: str) -> list[str]:
    """Return a prefix's token spellings as typed, in lower case, capitalised and in capitals."""
    forms = prefix, prefix.lower(), prefix.capitalize(), prefix.upper()
    return sorted({start for form in forms for start in tokenizer.prefixes(form)})


def one_edit_away(model: LanguageModel, starts: list[str]) -> Array:
    """Return the ids, in text order, of the tokens that begin one edit from any of `starts`."""
    vocabulary, variants = model.vocabulary, set()
    for start in starts:
        if not _SHORTEST <= len(start) <= _LONGEST:
            continue
        for place, typed in enumerate(start):
            head, tail = start[:place], start[place + 1 :]
            if head and not len(vocabulary.starting_with(head, 1)):
                break  # the slip must have come sooner
            variants.add(head + tail)
            if tail:  # or else leaving the letter out covers them all
                variants.add(head + tail[0] + typed + tail[1:])
                for letter in _letters_like(typed):
                    variants.update((head + letter + tail, head + letter + typed + tail))
    return vocabulary.starting_with_any(tuple(sorted(variants))) if variants else np.empty(0, int)


@cache
def _letters_like(typed: str) -> str:
    """Return the letters of the same script and case as `typed`, to try in its place."""
    if typed.isascii():
        return (ascii_lowercase.upper() if typed.isupper() else ascii_lowercase) + "'"
    first = ord(typed) - ord(typed) % 128
    block = (each for each in map(chr, range(first, first + 128)) if each.isalpha())
    return "".join(each for each in block if each.isupper() == typed.isupper()) + (
        _letters_like("A" if typed.isupper() else "a") if first < 0x250 else ""
    )
