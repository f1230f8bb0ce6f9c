"""Packing a source's tokens and wording into the form in which a store keeps them.

The tokens, joined by spaces, are Zstandard's prefix. So text that was already tokenised takes
almost no room, and prose little more than its capitals and spacing do.
"""

import struct
import sys
from dataclasses import dataclass
from operator import sub
from typing import NamedTuple

import numpy as np

from ngramdb._util.spool import Spool
from ngramdb.documents.contents import DocumentRows, SpooledBlobs, SpooledContents
from ngramdb.documents.incoming import Passage
from ngramdb.files.streams import with_lf
from ngramdb.text.chunks import END, Chunk, TextDigest, damaged_text
from ngramdb.text.normalizing import not_unicode
from ngramdb.text.tokenizer import Tokenizer

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_HEADER = struct.Struct("<III")
_MAX_UNPACKED_BYTES = 1 << 26
_SHORT_BYTES = 16_000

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


class PieceSize(NamedTuple):
    """How many tokens a piece stands for, counting sentence ends, and the size of its text."""

    tokens: int
    characters: int
    line_ends: int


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
    options = _SHORT if len(data) < _SHORT_BYTES else _LONG
    return header + zstd.compress(data, options=options, zstd_dict=_as_prefix(prefix))


def unpack_piece(blob: bytes, token_text: bytes) -> str:
    """Return the wording that `pack_piece` made these bytes from, or raise DamageError."""
    size, frame, prefix = piece_size(blob), blob[_HEADER.size :], _joined(token_text)
    try:
        data = prefix if size.characters else b""
        if frame:
            unpacker = zstd.ZstdDecompressor(_as_prefix(prefix))
            data = unpacker.decompress(frame, _MAX_UNPACKED_BYTES)
        wording = data.decode()
    except (zstd.ZstdError, UnicodeError) as error:
        raise damaged_text(error) from error
    if len(wording) != size.characters or (frame and not unpacker.eof):
        raise damaged_text("a piece of wording has the wrong length")
    return wording


def piece_size(blob: bytes) -> PieceSize:
    """Return the size of a packed piece, without unpacking it."""
    try:
        return PieceSize(*_HEADER.unpack_from(blob))
    except struct.error as error:
        raise damaged_text(error) from error


def _joined(token_text: bytes) -> bytes:
    return token_text.replace(b" \n", b"\n")


def _as_prefix(prefix: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(prefix.rjust(8), is_raw=True).as_prefix  # none may be shorter


_SHORT_TEXT = 2000  # bytes; unpacking so little again takes longer than hashing it


@dataclass(frozen=True, slots=True)
class Packing:
    """How a store keeps text, and the time at which new documents come into it."""

    tokenizer: Tokenizer
    vocabulary: frozenset[str] | None
    keeps_wording: bool
    now: str


@dataclass(slots=True)
class Packed:
    """The contents of one source, with the size and hash of its tokens."""

    contents: SpooledContents
    sha256: str
    sentences: int
    words: int
    counts_order: int  # the longest n-gram, if it is a count file

    @staticmethod
    def of(contents: SpooledContents, digest: TextDigest) -> "Packed":
        """Return some contents with the figures of their digest, which can't be pickled."""
        return Packed(contents, digest.sha256, digest.sentences, digest.words, digest.counts_order)


class Packer:
    """Packs the passages of one source into a spool."""

    def __init__(self, packing: Packing, spool: Spool) -> None:
        self._packing, self._spool, self._digest = packing, spool, TextDigest()
        self._chunks, self._wording = SpooledBlobs(spool), SpooledBlobs(spool)
        self._contents = SpooledContents(self._chunks, self._wording, spool)
        self._sentences = self._words = 0  # of the documents that have ended

    def add(self, passage: Passage) -> None:
        """Add the next passage."""
        packing, chunk = self._packing, passage.chunk
        if (counted := packing.tokenizer.counted(chunk.tokens)) is not chunk.tokens:
            chunk = Chunk(counted, chunk.indices, chunk.counts)
        chunk, before = (
            chunk.restricted(packing.vocabulary),
            (self._digest.sentences, self._digest.words),
        )
        text = chunk.text()
        if len(chunk.indices):
            self._digest.add(chunk, text)
            self._chunks.append(chunk.pack())
        if passage.fields:
            self._contents.add_rows(self._rows(passage, *before))
        is_lone = self._contents.documents == 1 and len(self._chunks) == 1 and bool(text)
        self._contents.lone_text = text if is_lone and len(text) < _SHORT_TEXT else None
        if packing.keeps_wording and chunk.counts is None and (text or passage.wording):
            self._wording.append(pack_piece(passage.wording, len(chunk.indices), text))

    def _rows(self, passage: Passage, sentences_before: int, words_before: int) -> DocumentRows:
        """Return the documents that end in a passage, given the size of the text before it."""
        count, first = len(passage.ends), self._contents.documents + 1
        if count == 1 and passage.ends[0] == len(passage.chunk.indices):  # as in most files
            stops = [self._digest.sentences - sentences_before]
        else:
            stops = np.flatnonzero(passage.chunk.indices == END).searchsorted(passage.ends).tolist()
        sentence_ends = [sentences_before + stop for stop in stops]
        word_ends = [words_before + each for each in map(sub, passage.ends, stops)]
        sentences = list(map(sub, sentence_ends, [self._sentences, *sentence_ends]))
        words = list(map(sub, word_ends, [self._words, *word_ends]))
        self._sentences, self._words = sentence_ends[-1], word_ends[-1]
        sizes = passage.sizes if self._packing.keeps_wording else [0] * count
        numbers = list(range(first, first + count))
        figures = np.array([numbers, sentences, words, sizes, passage.lines], np.int64)
        return DocumentRows(figures, passage.fields, [self._packing.now] * count)

    def finish(self) -> Packed:
        """Return what was packed. A source without any tokens has no documents."""
        contents = self._contents if self._chunks else SpooledContents((), (), self._spool)
        return Packed.of(contents, self._digest)
