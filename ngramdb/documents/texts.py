"""Reading any stretch of a source's tokens or wording, and so the text of any document."""

import sys
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import check_deadline
from ngramdb.documents.contents import Contents, bounds
from ngramdb.documents.packing import piece_size, unpack_piece
from ngramdb.text.chunks import END, Chunk, are_count_list, damaged_text, packed_length
from ngramdb.text.places import token_places
from ngramdb.text.symbols import STOP
from ngramdb.text.tokenizer import Tokenizer


class Extents(NamedTuple):
    """Where each of a source's chunks and pieces of wording starts, and where the last one ends."""

    chunk_tokens: Array
    piece_tokens: Array
    piece_characters: Array
    piece_lines: Array

    @staticmethod
    def of(contents: Contents) -> "Extents":
        """Return the extents of a source, from the headers of its chunks and pieces."""
        sizes = np.array(list(map(piece_size, contents.wording)), np.int64).reshape(-1, 3)
        extents = Extents(bounds(list(map(packed_length, contents.chunks))), *map(bounds, sizes.T))
        if len(sizes) and extents.piece_tokens[-1] != extents.chunk_tokens[-1]:
            raise damaged_text("the wording doesn't fit its tokens")
        return extents


class SourceText:
    """A reader of one source's text. It keeps the last chunk and piece, so read it in order.

    A caller that has the source's `extents` may give them.
    """

    def __init__(self, contents: Contents, extents: Extents | None = None) -> None:
        self._contents = contents
        self._chunk: tuple[int, Chunk] | None = None
        self._piece: tuple[int, str] | None = None
        if extents:
            self.extents = extents

    @cached_property
    def extents(self) -> Extents:
        extents = Extents.of(self._contents)
        if extents.piece_characters[-1] != self._contents.layout.wording_bounds[-1]:
            raise damaged_text("the wording doesn't fit its documents")
        return extents

    @cached_property
    def is_count_list(self) -> bool:
        """Return whether the source is a list of n-grams with their counts, and so has no text."""
        return are_count_list(self._contents.chunks)

    def chunk(self, position: int) -> Chunk:
        """Return one chunk, unpacked."""
        if not self._chunk or self._chunk[0] != position:
            check_deadline()
            self._chunk = position, Chunk.unpack(self._contents.chunks[position])
        return self._chunk[1]

    def piece(self, position: int) -> str:
        """Return one piece of the wording, unpacked."""
        if not self._piece or self._piece[0] != position:
            tokens = self.tokens(*self.extents.piece_tokens[position : position + 2].tolist())
            token_text = b"".join(chunk.text() for chunk in tokens)
            self._piece = position, unpack_piece(self._contents.wording[position], token_text)
        return self._piece[1]

    def tokens(self, start: int, stop: int) -> Iterator[Chunk]:
        """Yield the tokens from `start` to `stop`, as parts of chunks."""
        for position, part in parts_between(self.extents.chunk_tokens, start, stop):
            chunk = self.chunk(position)
            yield Chunk(chunk.tokens, chunk.indices[part])

    def wording(self, start: int, stop: int) -> Iterator[str]:
        """Yield the characters of wording from `start` to `stop`, as parts of pieces."""
        for position, part in parts_between(self.extents.piece_characters, start, stop):
            yield self.piece(position)[part]

    def document(self, place: int, tokenizer: Tokenizer) -> Iterator[str]:
        """Yield the text of the document at an index: its wording, or else its joined tokens."""
        layout = self._contents.layout
        if layout.sizes[place]:
            yield from self.wording(*layout.wording_bounds[place : place + 2].tolist())
        elif not self.is_count_list:
            chunks = self.tokens(*layout.token_bounds[place : place + 2].tolist())
            for number, sentence in enumerate(_sentences(chunks)):
                yield "\n" * (number > 0) + tokenizer.join(sentence)


def parts_between(edges: Array, start: int, stop: int) -> Iterator[tuple[int, slice]]:
    """Yield the position of each span that overlaps a stretch, and the slice of it that does."""
    position = int(edges.searchsorted(start, "right")) - 1
    while start < stop:
        if position + 1 >= len(edges):
            raise damaged_text("it is shorter than its documents")
        offset, end = edges[position : position + 2].tolist()
        yield position, slice(start - offset, stop - offset)
        position, start = position + 1, end


def _sentences(chunks: Iterator[Chunk]) -> Iterator[list[str]]:
    """Yield the tokens of each sentence in some chunks."""
    sentence: list[str] = []
    for chunk in chunks:
        for index in chunk.indices.tolist():
            if index == END:
                yield sentence
                sentence = []
            else:
                sentence.append(chunk.tokens[index])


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
    chunks = list(text.tokens(*text.extents.piece_tokens[position : position + 2]))
    chunk = chunks[0] if len(chunks) == 1 else _one_chunk(chunks)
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


def _one_chunk(chunks: list[Chunk]) -> Chunk:
    """Join chunks end to end, with END for every sentence's end."""
    if not chunks:
        return Chunk([STOP], np.empty(0, np.int64))
    joined = Chunk.join(chunks)
    is_end = np.concatenate([each.indices for each in chunks]) == END
    return Chunk(joined.tokens, np.where(is_end, END, joined.indices))
