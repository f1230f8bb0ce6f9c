"""A source's text: packing its wording, reading any stretch of it, and cutting documents out.

Wording is packed in pieces, with their tokens as Zstandard's prefix. So text that was already
tokenised takes almost no room, and prose little more than its capitals and spacing do.
"""

import hashlib
import struct
import sys
import threading
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import check_deadline
from ngramdb._util.spool import Spool
from ngramdb._util.threads import overlapped
from ngramdb.documents.contents import Contents, SpooledBlobs, SpooledContents, bounds
from ngramdb.files.streams import with_lf
from ngramdb.text.chunks import END, Chunk, TextDigest, are_count_list, damaged_text, packed_length
from ngramdb.text.normalizing import not_unicode
from ngramdb.text.tokenizer import Tokenizer

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_HEADER = struct.Struct("<III")
_MAX_UNPACKED_BYTES = 1 << 26
_SHORT_BYTES = 16_000
_WORTH_A_PREFIX = 200  # bytes; it saves little on fewer, and takes long to set up

_SHORT: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}
# A match lies a whole piece back, which is beyond the reach of the usual window and table.
_LONG = _SHORT | {
    zstd.CompressionParameter.window_log: 23,
    zstd.CompressionParameter.hash_log: 19,
    zstd.CompressionParameter.min_match: 7,
}


def pack_piece(wording: str, tokens: int, token_text: bytes) -> bytes:
    """Return a piece of wording as bytes, given the number and the `Chunk.text` of its tokens."""
    header = _HEADER.pack(tokens, len(wording), with_lf(wording).count("\n"))
    prefix = _joined(token_text)
    try:
        data = wording.encode()
    except UnicodeEncodeError as error:
        raise not_unicode(wording[error.start]) from None
    if not data or data == prefix:
        return header
    if len(data) < _WORTH_A_PREFIX:
        packer = _plain_packer(threading.get_ident())
        return header + packer.compress(data, packer.FLUSH_FRAME)
    options = _SHORT if len(data) < _SHORT_BYTES else _LONG
    return header + zstd.compress(data, options=options, zstd_dict=_as_prefix(prefix))


def unpack_piece(blob: bytes, token_text: bytes) -> str:
    """Return the wording that `pack_piece` made these bytes from, or raise DamageError."""
    (_, characters, _), frame, prefix = _piece_size(blob), blob[_HEADER.size :], _joined(token_text)
    try:
        data = prefix if characters else b""
        if frame:
            unpacker = zstd.ZstdDecompressor(_as_prefix(prefix))
            data = unpacker.decompress(frame, _MAX_UNPACKED_BYTES)
        wording = data.decode()
    except (zstd.ZstdError, UnicodeError) as error:
        raise damaged_text(error) from error
    if len(wording) != characters or (frame and not unpacker.eof):
        raise damaged_text("a piece of wording has the wrong length")
    return wording


def _piece_size(blob: bytes) -> tuple[int, ...]:
    """Return how many tokens, characters and line ends a packed piece has."""
    try:
        return _HEADER.unpack_from(blob)
    except struct.error as error:
        raise damaged_text(error) from error


@lru_cache(16)
def _plain_packer(thread: int) -> zstd.ZstdCompressor:
    return zstd.ZstdCompressor(options=_SHORT)


def _joined(token_text: bytes) -> bytes:
    return token_text.replace(b" \n", b"\n")


def _as_prefix(prefix: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(prefix.rjust(8), is_raw=True).as_prefix  # none may be shorter


class Extents(NamedTuple):
    """Where each of a source's chunks and pieces of wording starts, and where the last one ends."""

    chunk_tokens: Array
    piece_tokens: Array
    piece_characters: Array
    piece_lines: Array

    @staticmethod
    def of(contents: Contents) -> "Extents":
        """Return the extents of a source, from the headers of its chunks and pieces."""
        sizes = np.array(list(map(_piece_size, contents.wording)), np.int64).reshape(-1, 3)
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


def wording_hash(contents: Contents) -> bytes:
    """Return a hash of a source's wording, which doesn't depend on where its pieces end."""
    text, running = SourceText(contents), hashlib.sha256()
    for position in range(len(text.extents.piece_tokens) - 1):
        running.update(text.piece(position).encode())
    return running.digest()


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


def cut_text(
    contents: Contents, kept: Array, spool: Spool, jobs: int
) -> tuple[SpooledContents, TextDigest]:
    """Return the text of the documents that the mask `kept` picks, without their rows.

    A chunk or piece that loses nothing keeps its bytes, which spares packing and counting it.
    """
    chunks, digest, text = SpooledBlobs(spool), TextDigest(), SourceText(contents)
    if not kept.any():
        return SpooledContents((), (), spool), digest
    for blob, chunk, token_text in overlapped(_cut_chunk, _masked(contents, text, kept), jobs):
        chunks.append(blob)
        digest.add(chunk, token_text)
    wording = SpooledBlobs(spool, _cut_pieces(contents, text, kept))
    return SpooledContents(chunks, wording, spool), digest


def token_texts(contents: Contents, chosen: Array | None = None, jobs: int = 1) -> Iterator[bytes]:
    """Yield the `Chunk.text` of the documents that a mask picks or of all, a chunk at a time."""
    if chosen is None or chosen.all():  # as it is for a count list, which can't be divided
        return overlapped(lambda blob: Chunk.unpack(blob).text(), iter(contents.chunks), jobs)
    masked = _masked(contents, SourceText(contents), chosen)
    return overlapped(lambda each: Chunk.unpack(each[0]).where(each[1]).text(), masked, jobs)


def _masked(contents: Contents, text: SourceText, chosen: Array) -> Iterator[tuple[bytes, Array]]:
    """Yield each packed chunk that has tokens of the chosen documents, with a mask of those."""
    edges = contents.layout.token_bounds
    if edges[-1] != text.extents.chunk_tokens[-1]:
        raise damaged_text("its tokens don't fit its documents")
    for position, span in enumerate(pairwise(text.extents.chunk_tokens.tolist())):
        if (mask := _mask_between(edges, chosen, *span)).any():
            check_deadline()
            yield contents.chunks[position], mask


def _cut_chunk(item: tuple[bytes, Array]) -> tuple[bytes, Chunk, bytes]:
    """Return what a mask leaves of a packed chunk: packed, unpacked, and as text."""
    blob, mask = item
    chunk = Chunk.unpack(blob)
    if not mask.all():
        chunk = chunk.where(mask)
        blob = chunk.pack()
    return blob, chunk, chunk.text()


def _cut_pieces(contents: Contents, text: SourceText, kept: Array) -> Iterator[bytes]:
    """Yield the packed pieces of wording that are left for the documents that are kept."""
    layout = contents.layout
    edges = text.extents.piece_tokens, text.extents.piece_characters
    spans = zip(*(pairwise(each.tolist()) for each in edges), strict=True)
    for position, (token_span, character_span) in enumerate(spans):
        tokens = _mask_between(layout.token_bounds, kept, *token_span)
        characters = _mask_between(layout.wording_bounds, kept, *character_span)
        if tokens.all() and characters.all():
            yield contents.wording[position]
        elif tokens.any() or characters.any():
            code_points = np.frombuffer(text.piece(position).encode("utf-32-le"), np.uint32)
            wording = code_points[characters].tobytes().decode("utf-32-le")
            token_text, done = b"", 0
            for chunk in text.tokens(*token_span):
                token_text += chunk.where(tokens[done : done + len(chunk.indices)]).text()
                done += len(chunk.indices)
            yield pack_piece(wording, int(tokens.sum()), token_text)


def _mask_between(edges: Array, chosen: Array, start: int, stop: int) -> Array:
    """Return a mask of the places from `start` to `stop` that lie in the `chosen` spans."""
    first, last = int(edges.searchsorted(start, "right")) - 1, int(edges.searchsorted(stop))
    return np.repeat(chosen[first:last], np.diff(edges[first : last + 1].clip(start, stop)))
