"""Quoting a source's wording, given places in its stream of tokens."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.documents.texts import SourceText
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.places import token_places
from ngramdb.tokens.tokenizer import Tokenizer


class Spans(NamedTuple):
    """Where some tokens start and end in a source's wording, and the line, from 1, of each."""

    starts: Array
    ends: Array
    lines: Array


class Quoter:
    """A reader of the places of one source's tokens. It keeps a few pieces, so read it in order."""

    def __init__(self, text: SourceText, tokenizer: Tokenizer) -> None:
        self._text, self._tokenizer = text, tokenizer
        self._spans_in = lru_cache(2)(self._align)

    def spans(self, tokens: Array) -> Spans:
        """Return the spans of the tokens at some positions, in arrays of the same shape."""
        edges = self._text.extents.piece_tokens
        pieces = edges.searchsorted(tokens, "right") - 1
        found = np.empty((3, *tokens.shape), np.int64)
        for piece in np.unique(pieces).tolist():
            inside = pieces == piece
            starts, ends, line_ends = self._spans_in(piece)
            starts, ends = (each.take(tokens[inside] - edges[piece]) for each in (starts, ends))
            before = self._text.extents.piece_characters[piece]
            lines = 1 + self._text.extents.piece_lines[piece] + line_ends.searchsorted(starts)
            found[:, inside] = before + starts, before + ends, lines
        return Spans(*found)

    def _align(self, piece: int) -> tuple[Array, Array, Array]:
        """Return where a piece's tokens start and end within it, and where its lines end."""
        wording = self._text.piece(piece)
        chunks = list(self._text.tokens(*self._text.extents.piece_tokens[piece : piece + 2]))
        chunk = chunks[0] if len(chunks) == 1 else _one_chunk(chunks)
        breaks = wording.replace("\r\n", " \n").replace("\r", "\n").encode("latin-1", "replace")
        line_ends = np.flatnonzero(np.frombuffer(breaks, np.uint8) == ord("\n"))
        return *token_places(self._tokenizer, wording, chunk), line_ends


def _one_chunk(chunks: list[Chunk]) -> Chunk:
    """Join chunks end to end, with END for every sentence's end."""
    joined = Chunk.join(chunks)
    is_end = np.concatenate([each.indices for each in chunks]) == END
    return Chunk(joined.tokens, np.where(is_end, END, joined.indices))
