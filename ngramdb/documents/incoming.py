"""Finding the documents in a file or among a caller's texts, each with its fields."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat, zip_longest
from typing import Any

from ngramdb import limits
from ngramdb.documents.fields import FieldEncoder
from ngramdb.documents.passages import (
    Incoming,
    Passage,
    Piece,
    WholeDocuments,
    passages,
    pieces_of_blocks,
    pieces_of_string,
)
from ngramdb.errors import InputError
from ngramdb.inputs.cells import typed_cell
from ngramdb.inputs.formats.counts import CountsReader
from ngramdb.inputs.formats.reader import FileReader
from ngramdb.inputs.formats.table import TableReader
from ngramdb.inputs.options import ReadOptions
from ngramdb.inputs.records import Record
from ngramdb.inputs.streams import string_blocks
from ngramdb.inputs.texts import Item, Texts, labelled_items, text_of
from ngramdb.messages import option
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.normalizing import clean_label
from ngramdb.tokens.tokenizer import Tokenizer, is_frame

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
    pieces = pieces_of_blocks(reader.stream.blocks(exact=True), reader.options)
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
