"""Finding the texts that a model can't read, however low their perplexity.

It goes by letters, since a whole sentence in a strange script may be a single unknown token.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.query.batch import Batch
from ngramdb.tokens.symbols import UNKNOWN_ID
from ngramdb.tokens.tokenizer import Tokenizer


def unreadable(tokenizer: Tokenizer, batch: Batch, texts: Sequence[str], most: float) -> Array:
    """Return whether more than the share `most` of each text's letters is in unknown tokens."""
    assert batch.chunk
    tokens, indices = batch.chunk.tokens, batch.chunk.indices
    is_unknown = np.zeros(len(tokens), bool)
    is_unknown[indices[np.abs(batch.ids) == UNKNOWN_ID]] = True
    if tokenizer.unknown_piece in tokens:  # which an older store counts like any other
        is_unknown[tokens.index(tokenizer.unknown_piece)] = True
    sizes = np.fromiter(map(len, tokens), float, len(tokens))
    at_most = batch.sums((sizes * is_unknown).take(indices))
    found = at_most > 0
    if not tokenizer.reads_whole_lines:  # tokens are then as written, which rules most texts out
        is_plain = np.fromiter(map(str.isalpha, tokens), bool, len(tokens)) & ~is_unknown
        found = at_most * (1 - most) >= batch.sums((sizes * is_plain).take(indices)) * most
        found &= at_most > 0
    spelling = cache(lambda index: tokenizer.written(tokens[index]) if index else b" ")
    for row in np.flatnonzero(found).tolist():
        own = indices[batch.bounds[row] : batch.bounds[row + 1]]
        spellings = list(map(spelling, own.tolist()))
        found[row] = _unknown_share(spellings, is_unknown.take(own).tolist(), texts[row]) > most
    return found


def _unknown_share(spellings: list[bytes | None], are_unknown: list[bool], text: str) -> float:
    """Return the share of a text's letters, or else of its characters, that unknown tokens hold.

    A letter that is split into bytes is known only if they all are. A token without a spelling
    stands for what the others leave of the text.
    """
    spelled = b"".join(b"?" if each is None else each for each in spellings).decode(errors="ignore")
    pairs = zip(spellings, are_unknown, strict=True)
    known = b"".join(b" " if lacks else each or b"" for each, lacks in pairs).decode(
        errors="ignore"
    )
    wholes = [spelled, text] if None in spellings else [spelled]
    size = _letters if any(map(_letters, wholes)) else _characters
    total = max(1, *map(size, wholes))
    return (total - size(known)) / total


def _letters(text: str) -> int:
    return sum(map(_is_letter, text))


@cache
def _is_letter(character: str) -> bool:
    """Return whether a character is a letter, or a mark such as the vowel signs of Hindi."""
    return unicodedata.category(character)[0] in "LM"


def _characters(text: str) -> int:
    return sum(map(len, text.split()))
