"""The first stage of a write, which reads files or a caller's texts as sources that could arrive.

It runs on workers, and needs no store.
"""

import json
import os
import re
import uuid
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, repeat, zip_longest
from typing import Any, NamedTuple, cast

from ngramdb import limits
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.spool import Spool
from ngramdb.db.sources import (
    CELL_DELIMITER,
    DEPTH,
    FOUND_SPLIT,
    HAS_PARTS,
    READ_AS,
    TABLE_PATH,
    Entry,
)
from ngramdb.documents.fields import FieldEncoder
from ngramdb.errors import InputError, option
from ngramdb.files import FORMATS
from ngramdb.files.corpus import Item, Texts, items_to_add, text_of
from ngramdb.files.count_lists import CountsReader
from ngramdb.files.fingerprints import fingerprint
from ngramdb.files.input_file import InputFile, path_text, slashed
from ngramdb.files.options import ReadOptions
from ngramdb.files.plain_text import TextReader
from ngramdb.files.reader import FileReader, Notes, reader_for
from ngramdb.files.records import Record, Rows, typed_cell
from ngramdb.files.streams import NotTextError, string_blocks
from ngramdb.files.tables import TableReader
from ngramdb.ingest.reconciling import Arrival
from ngramdb.ingest.tokenizing import (
    Documents,
    OldText,
    Packer,
    Packing,
    Passage,
    count_list,
    one_document,
    packed,
    token_list,
)
from ngramdb.text.normalizing import clean_label
from ngramdb.text.prose import Splitter
from ngramdb.text.tokenizer import Tokenizer, is_frame

GivenFields = Mapping[str, Any] | Iterable[Mapping[str, Any] | None]  # for all texts, or each

_SURELY_A_TOKEN = re.compile(r"[\w!-~]")
_WORTH_REPORTING = 50_000  # bytes
_NO_MORE: Any = object()


@dataclass(frozen=True, slots=True)
class Reading:
    """How some files are read.

    Attributes:
        table: The absolute path of the table that gives them fields, with its `table_delimiter`.
        remembered: The names of the options that were not given.
        has_old_default: Whether they are read by the line only as their sources record no split.
    """

    options: ReadOptions
    table: str | None = None
    remembered: tuple[str, ...] = ()
    table_delimiter: str | None = None
    has_old_default: bool = False


@dataclass(frozen=True, slots=True)
class ReadJob:
    """What a worker needs in order to read. Text without a label is for `model`."""

    reading: Reading
    model: str
    packing: Packing
    spill_dir: str | None
    meter: ProgressMeter


class ReadFile(NamedTuple):
    """The result of reading a file: a source for each label, unless it was `skipped`."""

    file: InputFile
    arrivals: list[Arrival]
    warnings: Sequence[str] = ()
    skipped: str = ""  # why it is not text
    is_wrapped: bool = False


class CallersError(Exception):
    """A wrapper for a failure of the caller's iterator, so that it is not blamed on the store."""


def are_unchanged(options: ReadOptions, files: Sequence[tuple[InputFile, Entry]]) -> list[bool]:
    """Return whether each file still has the fingerprint of its source."""
    return [fingerprint(file, options) == source.fingerprint for file, source in files]


def read_files(
    job: ReadJob, files: Sequence[tuple[InputFile, Mapping[str, OldText]]]
) -> list[ReadFile]:
    """Read some files, each given with the old texts, by model, that it may still have parts of.

    A file that is not text is skipped if it was found in a folder, and is otherwise an error.
    """
    read: list[tuple[Entry, Notes, bool] | NotTextError] = []  # for each file

    def documents() -> Generator[tuple[tuple[int, str], Documents | Passage], None, None]:
        options = job.reading.options
        for place, (file, _) in enumerate(files):
            fields, done = FieldEncoder(), 0
            try:
                # Only reading a table with labels shows which models it feeds.
                with reader_for(file, options, fingerprinted=not options.label_column) as reader:
                    for label, some in _documents_in(reader, fields, job.packing.tokenizer):
                        if reader.position - done > _WORTH_REPORTING:
                            job.meter.advance(reader.position - done)
                            done = reader.position
                        yield (place, label or job.model), some
                    entry = _entry_of(reader, job.reading, fields.kinds)
                    read.append((entry, reader.notes, reader.splitter.found_wrapped))
            except NotTextError as error:
                if not file.in_folder:
                    raise
                read.append(error)

    spool, parts = Spool(job.spill_dir), defaultdict[int, dict[str, Packer]](dict)
    is_large = any((file.size or 0) > limits.BLOCK_CHARS for file, _ in files)
    with closing(documents()) as stream:
        packers = packed(stream, job.packing, spool, is_large, lambda k: files[k[0]][1].get(k[1]))
    for (place, model), packer in packers.items():
        parts[place][model] = packer
    results = []
    for place, ((file, _), outcome) in enumerate(zip(files, read, strict=True)):
        if isinstance(outcome, NotTextError):
            results.append(ReadFile(file, [], skipped=outcome.template))
            continue
        if not (parts[place] or job.reading.options.label_column):
            parts[place][file.label or job.model] = Packer(job.packing, spool)
        entry, notes, is_wrapped = outcome
        arrivals = _arrivals(entry, parts[place], notes)
        results.append(ReadFile(file, arrivals, notes.warnings, is_wrapped=is_wrapped))
    return results


def read_texts(
    job: ReadJob, texts: Texts, given: GivenFields | None, name: str | None, by_label: bool
) -> ReadFile:
    """Read a caller's texts as if they were one file. Each that isn't blank is a document."""
    tokenizer, encoder, notes, labels = job.packing.tokenizer, FieldEncoder(), Notes(), set[str]()
    options = job.reading.options
    splitter = Splitter(options.split, options.language)

    def documents() -> Iterator[tuple[str, Documents]]:
        number = 0
        try:
            items = items_to_add(texts, options.split)
            for number, (item, fields) in enumerate(_with_fields(items, given), 1):
                if not number % 1000:
                    job.meter.advance(1000)
                text, label, line = text_of(item, number), "", number
                if isinstance(item, Record):
                    label = clean_label(item.label or "") if by_label else ""
                    line = max(item.line, 0)  # a caller may have made the record
                    kept = {k: typed_cell(v) if item.header else v for k, v in item.kept.items()}
                    fields, notes.has_parts = kept | fields, notes.has_parts or bool(item.parts)
                if tokenizer.is_blank(text):
                    continue
                labels.add(label)
                own, where = encoder.encode(fields, "the texts", number), f"text {number}"
                if isinstance(text, str):
                    parts = _parts_of(text, where, line, own, splitter)
                else:
                    parts = token_list(string_blocks(tokenizer.line(text), where), line, own)
                for part in parts:
                    yield label or job.model, part
        except Exception as error:
            raise CallersError(error) from error
        job.meter.advance(number % 1000)

    spool = Spool(job.spill_dir)
    parts = packed(documents(), job.packing, spool) or {job.model: Packer(job.packing, spool)}
    entry = Entry(
        name or _new_name(),
        labelling="records" if any(labels) else "",
        options=_noted(job.reading, notes.has_parts, _found_split(splitter, False)),
        field_kinds=encoder.kinds,
    )
    file, arrivals = InputFile("the text", name, "text", None), _arrivals(entry, parts, notes)
    return ReadFile(file, arrivals, is_wrapped=splitter.found_wrapped)


def _arrivals(entry: Entry, parts: dict[str, Packer], notes: Notes) -> list[Arrival]:
    """Return a source for each model that a file feeds, given what they have in common."""
    arrivals = []
    for model, packer in parts.items():
        contents = packer.contents
        own = entry.with_text(packer.digest, documents=contents.documents, model=model)
        arrivals.append(Arrival(own, contents, had_escapes=notes.had_escapes))
    return arrivals


def _entry_of(reader: FileReader, reading: Reading, field_kinds: str) -> Entry:
    """Return the record of a file that has been read, still without a model or a text."""
    file, notes = reader.file, reader.notes
    folder = os.path.dirname(file.path) if reading.table else ""
    depth = file.below.count(os.sep) + 1 if file.in_folder else 0
    split = _found_split(reader.splitter, not reader.has_columns)
    return Entry(
        file.name or _new_name(),
        shared=file.name is not None,
        fingerprint=reader.fingerprint(),
        labelling=reading.options.labelling,
        options=_noted(
            reading, notes.has_parts, split, file.format, notes.delimiter, folder, depth
        ),
        field_kinds=field_kinds,
        is_whole=not reader.has_columns,
    )


def _found_split(splitter: Splitter, is_whole: bool) -> str:
    """Return the `split` that reads a source's wording as it has just been read."""
    if splitter.found_wrapped:
        return "sentences" if is_whole else "auto"
    return "lines" if splitter.split == "auto" else splitter.split


def _new_name() -> str:
    return f"unnamed:{uuid.uuid4().hex}"


@lru_cache(64)
def _noted(
    reading: Reading,
    has_parts: bool,
    split: str,
    format: str = "text",
    delimiter: str | None = None,
    folder: str = "",
    depth: int = 0,
) -> str:
    """Return how a file was read, as its source records it."""
    noted, table = reading.options.unusual(), reading.table
    if reading.has_old_default:  # which new files beside it must not inherit
        del noted["split"]
    if table:
        noted["fields"] = path_text(os.path.basename(table))
        with suppress(ValueError):  # Windows has no way from one drive to another
            table = os.path.relpath(table, folder)
        noted[TABLE_PATH] = slashed(path_text(table))
    if table or "keep" in noted:
        own = delimiter if "keep" in noted else None
        noted[CELL_DELIMITER] = own or reading.table_delimiter or ""
    notes = {
        DEPTH: depth,
        HAS_PARTS: has_parts,
        FOUND_SPLIT: reading.options.split == "auto" and split,
        READ_AS: FORMATS[format].was_text and format,
    }
    return json.dumps(noted | {name: value for name, value in notes.items() if value})


def _documents_in(
    reader: FileReader, encoder: FieldEncoder, tokenizer: Tokenizer
) -> Iterator[tuple[str | None, Documents | Passage]]:
    """Yield the documents of an open file, with their labels."""
    file = reader.file
    if isinstance(reader, TableReader):
        for rows in reader.columns():
            yield from _documents_of_rows(reader, rows, encoder, tokenizer)
        return
    fields = encoder.encode((file.fields or {}) | reader.partition, file, 1)
    if isinstance(reader, CountsReader):
        yield from zip(repeat(file.label), count_list(reader.chunks(tokenizer), fields))
    else:
        wording = cast(TextReader, reader).wording()
        yield from zip(repeat(file.label), one_document(wording, 1, fields, reader.splitter))


def _documents_of_rows(
    reader: TableReader, rows: Rows, encoder: FieldEncoder, tokenizer: Tokenizer
) -> Iterator[tuple[str | None, Documents]]:
    """Yield those of a table's rows that have any text, many at a time if they need no cutting."""
    if not all(map(_SURELY_A_TOKEN.search, rows.texts)):
        has_tokens = (_SURELY_A_TOKEN.search(t) or not tokenizer.is_blank(t) for t in rows.texts)
        rows = rows.at(list(compress(range(len(rows)), has_tokens)))
    columns = {name: [value] * len(rows) for name, value in (reader.file.fields or {}).items()}
    for name, cells in rows.kept.items():
        columns[name] = cells if reader.has_typed_cells else list(map(typed_cell, cells))
    fields = encoder.encode_columns(columns, rows.source, rows.lines)
    is_short = max(map(len, rows.texts), default=0) < limits.BLOCK_CHARS
    if is_short and len(set(rows.labels)) == 1 and not reader.splitter.any_prose(rows.texts):
        yield rows.labels[0], Documents.of_lines(rows.texts, rows.lines, fields)
        return
    for text, line, label, own in zip(rows.texts, rows.lines, rows.labels, fields, strict=True):
        for part in _parts_of(text, rows.source, line, own, reader.splitter):
            yield label, part


def _parts_of(
    text: str, source: str, line: int, fields: str, splitter: Splitter
) -> Iterable[Documents]:
    """Return the parts of a document whose wording is one string."""
    if len(text) < limits.BLOCK_CHARS and not splitter.is_prose(text):
        return [Documents.of_lines([text], [line], [fields])]
    return one_document(string_blocks(text, source, line), line, fields, splitter)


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
