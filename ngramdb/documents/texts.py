"""Reading any stretch of a source's tokens or wording, and so the text of any document."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.deadline import check_deadline
from ngramdb.documents.contents import Contents
from ngramdb.documents.rows import bounds
from ngramdb.documents.wording import piece_size, unpack_piece
from ngramdb.tokens.chunks import END, Chunk, are_count_list, damaged_text, packed_length
from ngramdb.tokens.tokenizer import Tokenizer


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
