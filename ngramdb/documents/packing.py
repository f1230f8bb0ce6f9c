"""Packing the passages of one source into the form in which a store keeps them."""

from dataclasses import dataclass
from operator import sub

import numpy as np

from ngramdb.counting.spool import Spool
from ngramdb.documents.contents import SpooledBlobs, SpooledContents
from ngramdb.documents.passages import Passage
from ngramdb.documents.rows import DocumentRows
from ngramdb.documents.wording import pack_piece
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.digest import TextDigest
from ngramdb.tokens.tokenizer import Tokenizer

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
