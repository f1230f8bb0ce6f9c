"""Finding where a match's tokens lie in its source's wording, to quote it as it was written."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.documents.texts import Extents, SourceText, parts_between
from ngramdb.text.chunks import Chunk
from ngramdb.text.places import token_places
from ngramdb.text.symbols import STOP
from ngramdb.text.tokenizer import Tokenizer


class Spans(NamedTuple):
    """Where some tokens start and end in a source's wording, and the line, from 1, of each."""

    starts: Array
    ends: Array
    lines: Array


class AlignedPiece(NamedTuple):
    """A piece of wording, with where its tokens start and end in it, and where its lines end."""

    wording: str
    starts: Array
    ends: Array
    line_ends: Array

    @property
    def memory_size(self) -> int:
        return sys.getsizeof(self.wording) + 2 * self.starts.nbytes + self.line_ends.nbytes


def aligned_piece(text: SourceText, tokenizer: Tokenizer, position: int) -> AlignedPiece:
    """Unpack one piece of a source's wording, and find its tokens in it."""
    wording = text.piece(position)
    chunk = Chunk([STOP], np.empty(0, np.int64))
    if chunks := list(text.tokens(*text.extents.piece_tokens[position : position + 2])):
        chunk = Chunk.join(chunks)
    breaks = wording.replace("\r\n", " \n").replace("\r", "\n").encode("latin-1", "replace")
    line_ends = np.flatnonzero(np.frombuffer(breaks, np.uint8) == ord("\n"))
    return AlignedPiece(wording, *token_places(tokenizer, wording, chunk), line_ends)


class Quoter:
    """A reader of one source's wording, given a function that gets a piece by its position."""

    def __init__(self, extents: Extents, piece: Callable[[int], AlignedPiece]) -> None:
        self._extents, self._piece = extents, lru_cache(3)(piece)

    def spans(self, tokens: Array) -> Spans:
        """Return the spans of the tokens at some positions, in arrays of the same shape."""
        edges = self._extents.piece_tokens
        positions = edges.searchsorted(tokens, "right") - 1
        found = np.empty((3, *tokens.shape), np.int64)
        for position in np.unique(positions).tolist():
            piece, inside = self._piece(position), positions == position
            own = tokens[inside] - edges[position]
            starts, ends = piece.starts.take(own), piece.ends.take(own)
            before = self._extents.piece_characters[position]
            lines = 1 + self._extents.piece_lines[position] + piece.line_ends.searchsorted(starts)
            found[:, inside] = before + starts, before + ends, lines
        return Spans(*found)

    def wording(self, start: int, stop: int) -> str:
        """Return the characters from `start` to `stop`."""
        parts = parts_between(self._extents.piece_characters, start, stop)
        return "".join(self._piece(position).wording[part] for position, part in parts)
