"""Telling which texts a model can hardly read, so that no filter prefers them."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import compress, pairwise, starmap

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.lm.encoding import Batch
from ngramdb.lm.protocol import LanguageModel
from ngramdb.text.byte_arrays import fields_between
from ngramdb.text.symbols import UNKNOWN_ID
from ngramdb.text.tokenizer import Text

_LONG_WORD = 7  # bytes; any number gives a true bound, and this one a close one


def are_unreadable(model: LanguageModel, batch: Batch, texts: Sequence[Text], most: float) -> Array:
    """Return whether more than the share `most` of each text's letters is in unknown tokens.

    It goes by letters, since a whole sentence in a strange script may be a single unknown token.
    """
    tokenizer, found = model.tokenizer, np.zeros(len(texts), bool)
    counts = batch.counts(_are_unknown(model, batch.ids))
    rows = np.flatnonzero(counts).tolist()
    if rows and not tokenizer.reads_whole_lines:
        rows = list(compress(rows, _may_exceed([texts[row] for row in rows], counts[rows], most)))
    if not rows:
        return found
    doubtful = Batch.of(model, [texts[row] for row in rows], with_tokens=True)
    assert doubtful.chunk
    written = np.array([b" ", *map(tokenizer.written, doubtful.chunk.tokens[1:])], object)
    spellings = written.take(doubtful.chunk.indices).tolist()
    are_unknown = _are_unknown(model, doubtful.ids).tolist()
    for row, own in zip(rows, starmap(slice, pairwise(doubtful.bounds.tolist())), strict=True):
        text = given if isinstance(given := texts[row], str) else ""
        found[row] = _unknown_share(spellings[own], are_unknown[own], text) > most
    return found


def _are_unknown(model: LanguageModel, ids: Array) -> Array:
    """Return a mask of the OOVs, and of the tokens that stand for unknown text."""
    mask: Array = np.abs(ids) == UNKNOWN_ID
    if piece := model.tokenizer.unknown_piece:  # which an older store counts like any other
        mask |= ids == model.vocabulary.encode_few([piece])[0]
    return mask


def _may_exceed(texts: list[Text], unknown: Array, most: float) -> Array:
    """Return whether so many `unknown` tokens could hold that share of each text's letters.

    That rules most texts out fast, since no token is longer than the word that it is in.
    """
    lines = [f" {text} ".encode() if isinstance(text, str) else b" ? " for text in texts]
    data, edges = np.frombuffer(b"".join(lines), np.uint8), np.cumsum([0, *map(len, lines)])[:-1]
    starts, lengths = fields_between((data == ord(" ")) | (data == ord("\n")))
    excess = np.add.reduceat(np.maximum(lengths - _LONG_WORD, 0), starts.searchsorted(edges))
    letters = np.add.reduceat((data | 32) - np.uint8(ord("a")) < 26, edges, dtype=np.int32)
    return np.asarray(unknown * _LONG_WORD + excess > most * letters)


def _unknown_share(spellings: list[bytes | None], are_unknown: list[bool], text: str) -> float:
    """Return the share of a text's letters, or else of its characters, that unknown tokens hold.

    A letter that is split into bytes is known only if they all are. A token without a spelling
    stands for what the others leave of the text.
    """
    spelled = b"".join(b"?" if each is None else each for each in spellings).decode(errors="ignore")
    pairs = zip(spellings, are_unknown, strict=True)
    known_bytes = b"".join(b" " if lacks else each or b"" for each, lacks in pairs)
    known = known_bytes.decode(errors="ignore")
    wholes = [spelled, text] if None in spellings else [spelled]
    if total := max(map(_letters, wholes)):
        return (total - _letters(known)) / total
    total = max(1, *map(_characters, wholes))
    return (total - _characters(known)) / total


def _letters(text: str) -> int:
    return sum(map(_is_letter, text))


@cache
def _is_letter(character: str) -> bool:
    """Return whether a character is a letter, or a mark such as the vowel signs of Hindi."""
    return unicodedata.category(character)[0] in "LM"


def _characters(text: str) -> int:
    return sum(map(len, text.split()))
