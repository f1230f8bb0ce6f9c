"""Turning documents into the packed tokens, wording and rows that a store keeps of them.

A long source is tokenised in passages. They end where the text itself says, so that an edit changes
only its own passage, and an update takes the others from the store. Short sources are tokenised
many at a time.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb._util.spool import Spool
from ngramdb._util.threads import batches, read_ahead
from ngramdb.db.sources import StoredContents
from ngramdb.db.transaction import Transaction, fixed_vocabulary
from ngramdb.documents.contents import DocumentRows, SpooledBlobs, SpooledContents, bounds
from ngramdb.documents.texts import Extents, pack_piece, unpack_piece
from ngramdb.errors import DamageError
from ngramdb.files.streams import with_lf
from ngramdb.text import tokenizer_of
from ngramdb.text.chunks import END, Chunk, TextDigest
from ngramdb.text.places import same_stretch
from ngramdb.text.prose import Splitter
from ngramdb.text.symbols import STOP
from ngramdb.text.tokenizer import GIVEN, Encoder, Tokenizer

Key = TypeVar("Key", bound=Hashable)  # what tells one source from another
Blobs = tuple[bytes, bytes, bytes]  # a chunk's text, the packed chunk, and its packed wording

_LINE_END, _PARAGRAPH_END = re.compile("\n"), re.compile(r"\n[ \t\r]*\n")
_MAX_WAITING_CHARS = 8_000_000  # not yet tokenised, over all sources
_MAX_UNSPLIT_CHARS = 8_000_000  # of wording, for a sentence that white space keeps from ending
_SHORT_SOURCE_CHARS = 20_000
_ROW_CHARS = 80  # what a document's row weighs beside its fields
_ROW_SHARE = 1 / 8  # of that weight, which counts towards a passage's size
_MOST_RIVALS = 4  # old pieces of one length that are compared with a new one


@dataclass(frozen=True, slots=True)
class Packing:
    """How a store keeps text, and the time at which new documents come into it."""

    tokenizer: Tokenizer
    vocabulary: frozenset[str] | None
    keeps_wording: bool
    now: str

    @staticmethod
    def of(transaction: Transaction, keeps_wording: bool, now: str) -> "Packing":
        settings = transaction.settings
        vocabulary = fixed_vocabulary(transaction.connection) if settings.fixed_vocab else None
        return Packing(tokenizer_of(settings), vocabulary, keeps_wording, now)


class Documents(NamedTuple):
    """Consecutive documents of one source or, without a line and fields, a part of a long one."""

    wordings: list[str]
    texts: list[str]  # for the tokenizer, with a sentence a line
    lines: list[int]
    fields: list[str]

    @staticmethod
    def of_lines(wordings: list[str], lines: Iterable[int], fields: list[str]) -> "Documents":
        """Return documents whose wording has a sentence a line."""
        texts, joined = wordings, "".join(wordings)
        if "\r" in joined or "\0" in joined:
            texts = [with_lf(each).replace("\0", " ") for each in wordings]
        return Documents(wordings, texts, list(lines), fields)


class _Paragraphs(Documents):
    """A part of a long document that is whole paragraphs of prose, and has no `texts` yet.

    It is split into sentences only if the store doesn't have it already.
    """

    splitter: Splitter


class Passage(NamedTuple):
    """A bounded stretch of a source, with the documents that end in it, as far as it has them."""

    chunk: Chunk
    wording: str
    rows: DocumentRows | None  # which have no times yet
    packed: Blobs | None = None  # if the store has it already


def packed(
    documents: Iterable[tuple[Key, Documents | Passage]],
    packing: Packing,
    spool: Spool,
    is_large: bool = False,
    old_text: Callable[[Key], "OldText | None"] = lambda _: None,
) -> dict[Key, "Packer"]:
    """Tokenise the documents of some sources, and return each source packed into a spool.

    `old_text` may give a source as the store has it.
    """
    packers: dict[Key, Packer] = defaultdict(lambda: Packer(packing, spool))
    with (
        closing(_passages(documents, packing, old_text)) as passages,
        read_ahead(passages, is_large) as stream,
    ):
        for key, passage in stream:
            packers[key].add(passage)
    return packers


def one_document(
    blocks: Iterable[str], line: int, fields: str, splitter: Splitter
) -> Iterator[Documents]:
    """Yield a document in parts, given its wording in blocks that end at white space."""
    is_prose, blocks = splitter.told(blocks)
    rest, most = "", _longest_passage()
    for block in blocks:
        rest += block
        while len(rest) > most:
            breaks = (_PARAGRAPH_END if is_prose else _LINE_END).finditer(rest, most // 2, most)
            if len(ends := [each.end() for each in breaks]) > 1:
                cut = ends[1 + _landmark([rest[start:stop] for start, stop in pairwise(ends)])]
            elif is_prose:  # only the splitter can tell where to cut so long a paragraph
                yield from _parts_of_prose(chain([rest], blocks), line, fields, splitter)
                return
            else:
                cut = max(rest.rfind(space, 0, most) for space in " \t\n") + 1 or len(rest)
            if is_prose:
                part = _Paragraphs([rest[:cut]], [""], [], [])
                part.splitter = splitter
                yield part
            else:
                yield Documents.of_lines([rest[:cut]], [], [])
            rest = rest[cut:]
    if is_prose:
        yield from _parts_of_prose([rest], line, fields, splitter)
    else:
        yield Documents.of_lines([rest], [line], [fields])


def token_list(blocks: Iterable[str], line: int, fields: str) -> Iterator[Documents]:
    """Yield a document that has no wording in parts, given its `Tokenizer.line` in blocks."""
    *begun, last = blocks
    yield from (Documents([""], [block], [], []) for block in begun)
    yield Documents([""], [last], [line], [fields])


def count_list(chunks: Iterable[Chunk], fields: str) -> Iterator[Passage]:
    """Yield a passage for each chunk of a count list, and then one that ends its one document."""
    yield from (Passage(chunk, "", None) for chunk in chunks)
    rows = DocumentRows(np.array([[1, 0, 0, 0, 1]]).T, [fields], [])
    yield Passage(Chunk.of_counts([]), "", rows)


class Packer:
    """Packs the passages of one source into a spool. `digest` has the size and hash of its text."""

    def __init__(self, packing: Packing, spool: Spool) -> None:
        self._packing, self._spool, self.digest = packing, spool, TextDigest()
        self._chunks, self._wording = SpooledBlobs(spool), SpooledBlobs(spool)
        self._contents = SpooledContents(self._chunks, self._wording, spool)
        self._begun: list[int] = []  # the sentences, words and size of an unfinished document

    def add(self, passage: Passage) -> None:
        """Add the next passage."""
        (chunk, wording, rows, blobs), packing, digest = passage, self._packing, self.digest
        if (counted := packing.tokenizer.counted(chunk.tokens)) is not chunk.tokens:
            chunk = Chunk(counted, chunk.indices, chunk.counts)
        chunk, before = chunk.restricted(packing.vocabulary), (digest.sentences, digest.words)
        text, blob, piece = blobs or (chunk.text(), None, None)
        if text:
            digest.add(chunk, text)
            self._chunks.append(blob or chunk.pack())
        if packing.keeps_wording and chunk.counts is None and (text or wording):
            self._wording.append(piece or pack_piece(wording, len(chunk.indices), text))
        if rows is None:
            sizes = digest.sentences - before[0], digest.words - before[1], len(wording)
            self._begun = list(map(sum, zip(sizes, self._begun or (0, 0, 0), strict=True)))
            return
        if self._begun or self._contents.documents:
            rows.figures[0] += self._contents.documents
            rows.figures[1:4, 0] += self._begun or 0
            self._begun = []
        rows.added_at = [packing.now] * len(rows.fields)
        self._contents.add_rows(rows)

    @property
    def contents(self) -> SpooledContents:
        """Return what was packed. A source without any tokens has no documents."""
        return self._contents if self._chunks else SpooledContents((), (), self._spool)


def _parts_of_prose(
    blocks: Iterable[str], line: int, fields: str, splitter: Splitter
) -> Iterator[Documents]:
    """Yield the sentences that end in each block, with the wording that they came from."""
    wording: list[str] = []
    sentences: list[str] = []

    def noted(block: str) -> str:
        wording.append(block)
        return with_lf(block)

    finished: str | None = None  # by the block before; a document of one block is never divided
    for sentence in splitter.sentences(map(noted, blocks)):
        if sentence:
            sentences.append(sentence.replace("\0", " "))
            continue
        if finished is not None:
            waiting = "".join(wording)
            cut = max(same_stretch(waiting, finished), len(waiting) - _MAX_UNSPLIT_CHARS)
            yield Documents([waiting[:cut]], [finished], [], [])
            wording[:] = [waiting[cut:]]
        finished, sentences = "".join(sentences), []
    yield Documents(["".join(wording)], [(finished or "") + "".join(sentences)], [line], [fields])


def _longest_passage() -> int:
    """Return the most characters of a passage, which ends at a landmark in its second half."""
    return limits.BLOCK_CHARS * 5 // 4


def _landmark(texts: list[str]) -> int:
    """Return the index of the longest text, a choice that a shift of the texts rarely moves."""
    sizes = list(map(len, texts))
    longest = compress(range(len(texts)), map(max(sizes).__eq__, sizes))
    return max(longest, key=lambda place: zlib.crc32(texts[place].encode(errors="replace")))


def _passages(
    documents: Iterable[tuple[Key, Documents | Passage]],
    packing: Packing,
    old_text: Callable[[Key], "OldText | None"],
) -> Generator[tuple[Key, Passage], None, None]:
    """Yield the passages of each source in order. One that comes as a passage is passed on."""
    sources: dict[Key, _Source] = {}
    waiting = 0
    for key, some in documents:
        if isinstance(some, Passage):
            yield key, some
            continue
        source = sources.get(key) or sources.setdefault(key, _Source(packing, old_text(key)))
        waiting -= source.weight
        for ready in source.add(some):
            yield key, source.tokenized(ready)
        if (waiting := waiting + source.weight) > _MAX_WAITING_CHARS:
            yield from _all_waiting(sources, packing)
            waiting = 0
    yield from _all_waiting(sources, packing)


def _all_waiting(sources: dict[Key, "_Source"], packing: Packing) -> Iterator[tuple[Key, Passage]]:
    """Tokenise all that waits. Short sources share a passage, which is then divided."""
    short = []
    for key, source in sources.items():
        if source.weight > _SHORT_SOURCE_CHARS or (source.weight and source.is_in_document):
            yield key, source.tokenized(source.take())
        elif source.weight:
            short.append((key, source.weight, source.take()))
    for batch in batches(short, lambda each: each[1], limits.BLOCK_CHARS // 2):
        keys, _, parts = zip(*batch, strict=True)
        joined = Documents(*(list(chain.from_iterable(each)) for each in zip(*parts, strict=True)))
        passage = _Source(packing, None).tokenized(joined)
        yield from zip(keys, _divided(passage, [len(each.lines) for each in parts]), strict=True)


def _divided(passage: Passage, sizes: list[int]) -> Iterator[Passage]:
    """Yield a passage for each of the sources in one, given how many documents each has."""
    chunk, wording, rows, _ = passage
    if len(sizes) == 1 or not rows:
        yield passage
        return
    (numbers, sentences, words, characters, _), edges = rows.figures, bounds(sizes)
    numbers -= np.repeat(edges[:-1], sizes)
    for own, (start, stop), (first, last) in zip(
        chunk.divided(bounds(sentences + words)[edges]),
        pairwise(bounds(characters)[edges].tolist()),
        pairwise(edges.tolist()),
        strict=True,
    ):
        part = DocumentRows(rows.figures[:, first:last], rows.fields[first:last], [])
        yield Passage(own, wording[start:stop], part)


class _Source:
    """One source that is being tokenised, with the documents that wait for their passage to fill.

    Attributes:
        weight: About how many characters those documents have.
        is_in_document: Whether the last passage stopped within a document.
    """

    def __init__(self, packing: Packing, old: "OldText | None") -> None:
        self._packing, self._encoder, self._old = packing, Encoder(packing.tokenizer), old
        self._waiting, self._held_wording = Documents([], [], [], []), ""
        self.weight, self.is_in_document = 0, False

    def add(self, some: Documents) -> Iterator[Documents]:
        """Take more documents, and yield those of each passage that is then complete."""
        # A list of tokens has no wording, so it must not share a piece with text that has.
        is_list = some.texts[0].startswith(GIVEN)
        if self.weight and (not some.lines or is_list != self._waiting.texts[0].startswith(GIVEN)):
            yield self.take()
        if not some.lines:
            yield some
            return
        for waiting, more in zip(self._waiting, some, strict=True):
            waiting += more  # type: ignore[operator]
        self.weight += _weight(some)
        while self.weight > (most := _longest_passage()):
            _, texts, _, fields = self._waiting
            sizes = [np.fromiter(map(len, each), np.int64, len(each)) for each in (texts, fields)]
            ends = np.cumsum(sizes[0] + (sizes[1] + _ROW_CHARS) * _ROW_SHARE)
            first, stop = ends[:-1].searchsorted([most // 2, most]).tolist()
            yield self.take(first + 1 + _landmark(texts[first : max(stop, first + 1)]))

    def take(self, count: int | None = None) -> Documents:
        """Return the first documents that wait, or all, which then wait no longer."""
        taken = self._waiting
        if count is None:
            self._waiting, self.weight = Documents([], [], [], []), 0
            return taken
        self._waiting = Documents(*(each[count:] for each in taken))  # type: ignore[arg-type]
        self.weight = _weight(self._waiting)
        return Documents(*(each[:count] for each in taken))  # type: ignore[arg-type]

    def tokenized(self, some: Documents) -> Passage:
        """Return the passage of the next documents."""
        encoder, count = self._encoder, len(some.lines)
        wording = self._held_wording + "".join(some.wordings)
        sizes = np.fromiter(map(len, some.wordings), np.int64, count)
        sizes[:1] += len(self._held_wording)
        is_in_line = encoder.mid_sentence or encoder.rest or not (count or wording.endswith("\n"))
        old = self._old if self._old and not is_in_line and self._old.is_split_like(some) else None
        if old and (found := old.find(wording, sizes)):
            chunk, ends, blobs = found
        else:
            text = "\n".join(some.texts + [""] * bool(count))
            if isinstance(some, _Paragraphs):
                text = "".join(some.splitter.sentences([with_lf(wording)])).replace("\0", " ")
            chunk, ends = encoder.encode(text, not count)
            if len(ends) > count > 0:  # some documents have several lines
                ends = ends[np.cumsum([text.count("\n") + 1 for text in some.texts]) - 1]
            blobs = None
        cut = max(len(wording) - len(encoder.rest), 0)
        wording, self._held_wording, self.is_in_document = wording[:cut], wording[cut:], not count
        if not self._packing.keeps_wording:
            wording, sizes[:] = "", 0
        if not count:
            return Passage(chunk, wording, None, blobs)
        stops = np.flatnonzero(chunk.indices == END).searchsorted(ends)
        figures = np.array([np.arange(1, count + 1), stops, ends - stops, sizes, some.lines], "i8")
        figures[1:3, 1:] -= figures[1:3, :-1].copy()
        rows = DocumentRows(figures, some.fields, [])
        return Passage(chunk, wording, rows, blobs)


def _weight(some: Documents) -> int:
    """Return about how many characters some documents have. Their rows count for a part."""
    rows = sum(map(len, some.fields)) + _ROW_CHARS * len(some.lines)
    return sum(map(len, some.texts)) + int(rows * _ROW_SHARE)


class OldText:
    """A source as the store has it, in which the passages of its new text are looked for."""

    def __init__(self, stored: StoredContents, spool: Spool, tokenizer: Tokenizer) -> None:
        """Copy the source's text into a spool, so that a worker can read it."""
        blobs = SpooledBlobs(spool, stored.chunks), SpooledBlobs(spool, stored.wording)
        self._contents = SpooledContents(*blobs, spool)
        self._contents.layout = stored.layout
        self._is_prose, self._gaps = stored.source.split != "lines", (STOP, tokenizer.space_token)

    def is_split_like(self, some: Documents) -> bool:
        """Return whether some documents would have the same sentences here, given their wording."""
        if self._is_prose:
            return isinstance(some, _Paragraphs)
        return with_lf("".join(some.wordings)) == "".join(some.texts)

    @cached_property
    def _extents(self) -> tuple[Extents, dict[int, list[int]]]:
        """Return the source's extents, and the positions of its pieces by their length."""
        extents, positions = Extents.of(self._contents), defaultdict(list)
        for position, size in enumerate(np.diff(extents.piece_characters).tolist()):
            positions[size].append(position)
        return extents, positions

    def find(self, wording: str, sizes: Array) -> tuple[Chunk, Array, Blobs] | None:
        """Return the chunk of some whole lines, the ends of their documents, and their blobs.

        `sizes` are those of the documents that end in the wording. Return None unless one piece has
        just that wording and those documents, and one chunk has just its tokens.
        """
        with suppress(DamageError):  # which tokenising the text again mends
            for position in self._extents[1][len(wording)][:_MOST_RIVALS]:
                if found := self._piece(position, wording, sizes):
                    return found
        return None

    def _piece(
        self, position: int, wording: str, sizes: Array
    ) -> tuple[Chunk, Array, Blobs] | None:
        """Return what `find` does, from the piece at one position."""
        extents, layout = self._extents[0], self._contents.layout
        tokens = extents.piece_tokens[position : position + 2]
        characters = extents.piece_characters[position : position + 2]
        place = int(extents.chunk_tokens.searchsorted(tokens[0]))
        ended = slice(*layout.token_bounds.searchsorted(tokens, "right"))
        if not (
            np.array_equal(extents.chunk_tokens[place : place + 2], tokens)
            and ended == slice(*layout.wording_bounds.searchsorted(characters, "right"))
            and np.array_equal(layout.wording_bounds[ended] - characters[0], sizes.cumsum())
        ):
            return None
        blob, piece = self._contents.chunks[place], self._contents.wording[position]
        chunk, ends = Chunk.unpack(blob), layout.token_bounds[ended] - tokens[0]
        # It may have been read in mid-sentence, which shows at its ends if it matters.
        if chunk.tokens[chunk.indices[0]] in self._gaps or chunk.indices[-1] != END:
            return None
        text = chunk.text()
        return (chunk, ends, (text, blob, piece)) if unpack_piece(piece, text) == wording else None
