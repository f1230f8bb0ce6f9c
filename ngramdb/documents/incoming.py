"""Finding the documents in a file or among a caller's texts, and tokenising them into passages."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat, zip_longest
from typing import Any, NamedTuple

import numpy as np

from ngramdb import limits
from ngramdb.documents.fields import FieldEncoder
from ngramdb.errors import InputError, option
from ngramdb.files.corpus import Item, Texts, labelled_items, text_of
from ngramdb.files.count_lists import CountsReader
from ngramdb.files.options import ReadOptions
from ngramdb.files.plain_text import TextReader
from ngramdb.files.reader import FileReader
from ngramdb.files.records import Record, typed_cell
from ngramdb.files.streams import string_blocks, with_lf
from ngramdb.files.tables import TableReader
from ngramdb.text.chunks import Chunk
from ngramdb.text.normalizing import clean_label
from ngramdb.text.places import same_stretch
from ngramdb.text.prose import split_sentences
from ngramdb.text.tokenizer import GIVEN, Encoder, Tokenizer, is_frame

# Text for the tokenizer, with a sentence a line, and the wording that it was made from.
Piece = tuple[str, str]
# A document's label, its line, its fields as JSON, and its pieces. The last piece ends in LF.
Incoming = tuple[str | None, int, str, Iterable[Piece]]

_MAX_PENDING_CHARS = 16_000_000  # not yet tokenised, over all labels
_MAX_WAITING_CHARS = 8_000_000  # of wording, for a sentence that white space keeps from ending
_DOCUMENT_CHARS = 20  # what a document weighs beside its text and fields
_START = np.zeros(1, np.int64)


class WholeDocuments(NamedTuple):
    """Documents of one label that have a sentence a line, and each fit in one piece."""

    label: str | None
    lines: Sequence[int]
    fields: list[str]
    texts: list[str]


class Passage(NamedTuple):
    """A bounded stretch of a source: its tokens, its wording, and the documents that end in it."""

    chunk: Chunk
    wording: str
    ends: list[int]  # how many of the chunk's tokens come before the end of each document
    sizes: list[int]  # each document's characters of wording, in this and earlier passages
    lines: list[int]
    fields: list[str]


def pieces_of_blocks(blocks: Iterable[str], options: ReadOptions) -> Iterator[Piece]:
    """Yield the pieces of one document, given its wording in blocks that end at white space."""
    if options.split == "lines":
        yield from ((with_lf(block).replace("\0", " "), block) for block in blocks)
    else:
        yield from _pieces_of_prose(blocks, options.language)
    yield "\n", ""


def _pieces_of_prose(blocks: Iterable[str], language: str) -> Iterator[Piece]:
    """Yield the sentences that end in each block, with the wording that they came from."""
    wording: list[str] = []
    sentences: list[str] = []

    def noted(block: str) -> str:
        wording.append(block)
        return with_lf(block)

    finished: str | None = None  # by the block before; a document of one block is never divided
    for sentence in split_sentences(map(noted, blocks), language):
        if sentence:
            sentences.append(sentence.replace("\0", " "))
            continue
        if finished is not None:
            waiting = "".join(wording)
            cut = max(same_stretch(waiting, finished), len(waiting) - _MAX_WAITING_CHARS)
            yield finished, waiting[:cut]
            wording[:] = [waiting[cut:]]
        finished, sentences = "".join(sentences), []
    yield (finished or "") + "".join(sentences), "".join(wording)


def pieces_of_string(text: str, options: ReadOptions, source: str, line: int) -> Iterable[Piece]:
    """Return the pieces of a document whose wording is one string."""
    if options.split == "lines" and len(text) < limits.BLOCK_CHARS:
        return ((with_lf(text).replace("\0", " ") + "\n", text),)
    return pieces_of_blocks(string_blocks(text, source, line), options)


def passages(
    documents: Iterable[Incoming | WholeDocuments], tokenizer: Tokenizer
) -> Iterator[tuple[str | None, Passage]]:
    """Tokenise documents as one text for each label, and yield the passages with their labels."""
    buffers: dict[str | None, _Buffer] = defaultdict(lambda: _Buffer(tokenizer))
    pending = 0
    for document in documents:
        buffer = buffers[label := document[0]]
        if isinstance(document, WholeDocuments):
            if buffer.is_full:
                yield label, buffer.flush(more=True)
            pending += buffer.add_whole(document)
        else:
            (_, line, fields, pieces), size, is_list = document, 0, None
            for text, wording in pieces:
                # A list of tokens has no wording, so it must not share a piece with text that has.
                is_list = text.startswith(GIVEN) if is_list is None else is_list
                if buffer.is_full or (buffer.weight and buffer.has_lists != is_list):
                    yield label, buffer.flush(more=True)
                buffer.has_lists = is_list
                buffer.add(text, wording)
                size += len(wording)
                pending += len(text)
            buffer.end_document(size, line, fields)
            pending += len(fields) + 5 * _DOCUMENT_CHARS
        if pending > _MAX_PENDING_CHARS and len(buffers) > 1:
            pending = 0
            yield from ((label, each.flush(True)) for label, each in buffers.items() if each.weight)
    yield from ((label, each.flush(False)) for label, each in buffers.items() if each.weight)


class _Buffer:
    """The part of one label's documents that has not been tokenised yet."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._encoder = Encoder(tokenizer)
        self.has_lists = False  # of tokens, in place of texts
        self._clear("")

    def _clear(self, wording: str) -> None:
        self.weight = 0  # about how many characters have come since the last passage
        self._wording, self._line_ends = [wording], 0
        self._ended: list[tuple[int, int, int, str]] = []

    @property
    def is_full(self) -> bool:
        return 2 * self.weight >= limits.BLOCK_CHARS

    def add_whole(self, documents: WholeDocuments) -> int:
        """Add and end some documents, and return about how many characters of memory they take."""
        texts, before = documents.texts, self._line_ends
        wording, count = "".join(texts), len(texts)
        lines = list(map(with_lf, texts)) if "\r" in wording else texts
        self.add("\n".join([*lines, ""]).replace("\0", " "), wording)
        ends: Iterable[int] = range(before + 1, self._line_ends + 1)
        if self._line_ends - before > count:
            ends = (before + np.cumsum([each.count("\n") + 1 for each in lines])).tolist()
        self._ended += zip(ends, map(len, texts), documents.lines, documents.fields, strict=True)
        fields = sum(map(len, documents.fields))
        self.weight += (fields + count * _DOCUMENT_CHARS) // 4
        return len(wording) + fields + 5 * count * _DOCUMENT_CHARS

    def add(self, text: str, wording: str) -> None:
        self._encoder.pieces.append(text)
        self._wording.append(wording)
        self._line_ends += text.count("\n")
        self.weight += len(text) or len(wording)

    def end_document(self, size: int, line: int, fields: str) -> None:
        self._ended.append((self._line_ends, size, line, fields))
        self.weight += (len(fields) + _DOCUMENT_CHARS) // 4

    def flush(self, more: bool) -> Passage:
        """Tokenise what has come, and return it. `more` says that more may follow."""
        chunk, line_ends = self._encoder.flush(more)
        wording = "".join(self._wording)
        cut = max(len(wording) - len(self._encoder.pieces[0]), 0)  # an unfinished line waits
        ends, sizes, lines, fields = list(map(list, zip(*self._ended, strict=True))) or [[]] * 4
        self._clear(wording[cut:])
        return Passage(
            chunk,
            wording[:cut],
            np.concatenate([_START, line_ends]).take(ends).tolist(),
            sizes,
            lines,
            fields,
        )


GivenFields = Mapping[str, Any] | Iterable[Mapping[str, Any] | None]

_SURELY_A_TOKEN = re.compile(r"[\w!-~]")
_NO_MORE: Any = object()


def passages_of_file(
    reader: FileReader, encoder: FieldEncoder, tokenizer: Tokenizer
) -> Iterator[tuple[str | None, Passage]]:
    """Return the passages of an open file, with their labels."""
    if isinstance(reader, TableReader):
        return passages(_rows(reader, encoder, tokenizer), tokenizer)
    file = reader.file
    fields = encoder.encode((file.fields or {}) | reader.partition, str(file), 1)
    if isinstance(reader, CountsReader):
        return ((file.label, each) for each in _count_list(reader.chunks(tokenizer), fields))
    assert isinstance(reader, TextReader)
    pieces = pieces_of_blocks(reader.wording(), reader.options)
    return passages([(file.label, 1, fields, pieces)], tokenizer)


def _rows(
    reader: TableReader, encoder: FieldEncoder, tokenizer: Tokenizer
) -> Iterator[Incoming | WholeDocuments]:
    """Yield the rows of a table that have any text, many at a time if they need no cutting."""
    options, source = reader.options, str(reader.file)
    for rows in reader.columns():
        if not all(map(_SURELY_A_TOKEN.search, rows.texts)):
            rows = rows.at(
                [
                    n
                    for n, text in enumerate(rows.texts)
                    if _SURELY_A_TOKEN.search(text) or not tokenizer.is_blank(text)
                ]
            )
        columns = {
            name: [value] * len(rows.texts) for name, value in (reader.file.fields or {}).items()
        }
        for name, cells in rows.kept.items():
            columns[name] = cells if reader.has_typed_cells else list(map(typed_cell, cells))
        fields = encoder.encode_columns(columns, source, rows.lines)
        is_short = max(map(len, rows.texts), default=limits.BLOCK_CHARS) < limits.BLOCK_CHARS
        if options.split == "lines" and is_short and len(set(rows.labels)) == 1:
            yield WholeDocuments(rows.labels[0], rows.lines, fields, rows.texts)
        else:
            for text, line, label, own in zip(
                rows.texts, rows.lines, rows.labels, fields, strict=True
            ):
                yield label, line, own, pieces_of_string(text, options, source, line)


def _typed(cells: dict[str, Any]) -> dict[str, Any]:
    return {name: typed_cell(cell) for name, cell in cells.items()}


def _count_list(chunks: Iterable[Chunk], fields: str) -> Iterator[Passage]:
    """Yield a passage for each chunk of a count list, and then one that ends its one document."""
    for chunk in chunks:
        yield Passage(chunk, "", [], [], [], [])
    nothing = Chunk.of_counts([])
    yield Passage(nothing, "", [0], [0], [1], [fields])


def documents_among(
    texts: Texts,
    given: GivenFields | None,
    options: ReadOptions,
    encoder: FieldEncoder,
    tokenizer: Tokenizer,
) -> Iterator[Incoming]:
    """Yield each of a caller's texts that isn't blank, with its record's and its `given` fields."""
    for number, (item, fields) in enumerate(_with_fields(labelled_items(texts), given), 1):
        text, label, line = text_of(item, number), None, number
        if isinstance(item, Record):
            label, line = clean_label(item.label or "") or None, item.line
            fields = (_typed(item.kept) if item.header else item.kept) | fields
        if tokenizer.is_blank(text):
            continue
        pieces: Iterable[Piece]
        if isinstance(text, str):
            pieces = pieces_of_string(text, options, f"text {number}", 1)
        else:  # a list of tokens has no wording
            blocks = string_blocks(tokenizer.line(text) + "\n", f"text {number}")
            pieces = zip(blocks, repeat(""))
        yield label, line, encoder.encode(fields, "the texts", number), pieces


def _with_fields(
    items: Iterable[Item], given: GivenFields | None
) -> Iterator[tuple[Item, dict[str, Any]]]:
    """Yield each item with its fields, given one mapping for them all or one for each."""
    if given is None or isinstance(given, Mapping):
        yield from zip(items, repeat(dict(given or {})))
        return
    wrong = f"{option('fields')} must be one mapping for all the texts, or one for each"
    if isinstance(given, str | bytes) or is_frame(given) or not isinstance(given, Iterable):
        raise InputError(f"{wrong}, not a {type(given).__name__}")
    for number, (item, fields) in enumerate(zip_longest(items, given, fillvalue=_NO_MORE)):
        if item is _NO_MORE or fields is _NO_MORE:
            fewer = "texts" if item is _NO_MORE else "mappings"
            raise InputError(f"{wrong}, but the {fewer} end after {number:,}")
        if not isinstance(fields, Mapping | None):
            raise InputError(f"{wrong}, but item {number + 1:,} is a {type(fields).__name__}")
        yield item, dict(fields or {})
