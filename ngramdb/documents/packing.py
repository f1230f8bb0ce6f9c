"""Packing the passages of one source into the form in which a store keeps them."""

from dataclasses import dataclass

import numpy as np

from ngramdb.counting.spool import Spool
from ngramdb.documents.contents import SpooledBlobs, SpooledContents
from ngramdb.documents.passages import Passage
from ngramdb.documents.rows import DocumentRows
from ngramdb.documents.wording import pack_piece
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.digest import TextDigest
from ngramdb.tokens.tokenizer import Tokenizer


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
        chunk = Chunk(packing.tokenizer.counted(chunk.tokens), chunk.indices, chunk.counts)
        chunk = chunk.restricted(packing.vocabulary)
        if passage.fields:
            self._contents.add_rows(self._rows(passage))
        text = chunk.text()
        if len(chunk.indices):
            self._digest.add(chunk, text)
            self._chunks.append(chunk.pack())
        if packing.keeps_wording and chunk.counts is None and (text or passage.wording):
            self._wording.append(pack_piece(passage.wording, len(chunk.indices), text))

    def _rows(self, passage: Passage) -> DocumentRows:
        """Return the documents that end in a passage whose tokens are not yet in the digest."""
        count, first, digest = len(passage.ends), self._contents.documents + 1, self._digest
        stops = (passage.chunk.indices == END).nonzero()[0].searchsorted(passage.ends).tolist()
        sentences, words = [], []
        for stop, end in zip(stops, passage.ends.tolist(), strict=True):
            sentences.append(digest.sentences + stop - self._sentences)
            words.append(digest.words + end - stop - self._words)
            self._sentences += sentences[-1]
            self._words += words[-1]
        sizes = passage.sizes if self._packing.keeps_wording else [0] * count
        numbers = list(range(first, first + count))
        figures = np.array([numbers, sentences, words, sizes, passage.lines], np.int64)
        return DocumentRows(figures, passage.fields, [self._packing.now] * count)

    def finish(self) -> Packed:
        """Return what was packed. A source without any tokens has no documents."""
        contents = self._contents if self._chunks else SpooledContents((), (), self._spool)
        return Packed.of(contents, self._digest)
