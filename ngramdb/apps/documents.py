"""Reading a store's documents with their text, and writing them to a table or a text file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ngramdb import limits
from ngramdb._util.arguments import whole_number
from ngramdb._util.outfiles import output_file
from ngramdb._util.progress import ProgressMeter
from ngramdb.db.damage import checked_object
from ngramdb.db.database import Database, store_guard
from ngramdb.db.selection import (
    Selected,
    all_sources,
    contents_of,
    counted_once,
    field_columns,
    select,
)
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry
from ngramdb.db.user_sql import Condition
from ngramdb.documents.contents import bounds
from ngramdb.documents.fields import VIEW_COLUMNS
from ngramdb.documents.texts import SourceText
from ngramdb.errors import InputError, few, option, require, warn
from ngramdb.files.input_file import split_extension
from ngramdb.files.outputs import WRITERS, Row, write_dictionaries
from ngramdb.lm.spec import model_named
from ngramdb.results import Document, ProgressCallback, Written
from ngramdb.settings import StrPath

_OWN_COLUMNS = [name for name in VIEW_COLUMNS if name != "fields"]
# A row that gives an empty table its types.
_BLANK: Row = dict(zip([*_OWN_COLUMNS, "text"], ["", "", 0, 0, 0, 0, "", ""], strict=True))


class _Found(NamedTuple):
    """A document: its `_OWN_COLUMNS`, its fields, and its text in pieces not yet read."""

    source: Entry
    cells: tuple[str, str, int, int, int, int, str]
    fields: dict[str, Any]
    pieces: Iterator[str]

    def text(self, most: int) -> str:
        """Read and return the first `most` characters of the text."""
        parts = []
        for piece in self.pieces:
            parts.append(piece[:most])
            if (most := most - len(piece)) <= 0:
                break
        return "".join(parts)


@dataclass(frozen=True)
class ChosenDocuments:
    """The documents that meet a condition, in one model or in all, by model and source."""

    database: Database
    model: str | None
    condition: Condition | None

    def count(self) -> int:
        with self._open() as (_, selection):
            return sum(map(_size_of, selection))

    def page(self, k: int, skip: int, max_chars: int | None) -> list[Document]:
        """Return k documents after the first `skip`, with at most `max_chars` of each text."""
        room, listed = limits.MAX_LISTED_CHARS, []
        most = room + 1 if max_chars is None else whole_number(max_chars, "max_chars", 0)
        with self._open() as (snapshot, selection):
            rest = _after(snapshot, selection, whole_number(skip, "skip", 0))
            for found in islice(_read(snapshot, rest), whole_number(k, "k")):
                text = found.text(min(most, room + 1))
                room -= len(text)
                require(
                    room >= 0,
                    f"the texts are longer than the limit of {limits.MAX_LISTED_CHARS:,} characters"
                    f" for a list; write them to a file, or cut them with {option('max_chars')}",
                )
                listed.append(Document(*found.cells, found.fields, text))
        return listed

    def write(self, out: StrPath, progress: ProgressCallback | None) -> Written:
        """Write the documents to a file, so that text which counts once is there once."""
        extension, guard = split_extension(os.fspath(out))[1], store_guard(self.database)
        require(
            extension in (".txt", *WRITERS),
            f"the output's name must end in one of .txt, {', '.join(WRITERS)}",
        )
        with self._open() as (snapshot, selection), output_file(out, guard) as file:
            total = sum(map(_size_of, selection))
            meter = ProgressMeter(progress, "writing", total, "documents")

            def documents() -> Iterator[_Found]:
                for found in _read(snapshot, counted_once(snapshot, _texts(snapshot, selection))):
                    yield found
                    meter.advance(1)

            if extension == ".txt":
                _write_text(documents(), file)
            else:
                columns = field_columns(selection, [*VIEW_COLUMNS, "text"])
                rows = (_row(each, columns) for each in documents())
                write_dictionaries(rows, _BLANK, out, file)
        return Written(os.fspath(out), total, meter.done)

    @contextmanager
    def _open(self) -> Iterator[tuple[Snapshot, list[Selected]]]:
        with self.database.snapshot() as snapshot:
            name = None if self.model is None else model_named(snapshot, self.model).name
            selection = select(snapshot, all_sources(snapshot, name), self.condition)
            yield snapshot, sorted(selection, key=lambda selected: selected.source.model)


def _size_of(selected: Selected) -> int:
    """Return the number of documents that are selected from one source."""
    return selected.source.rows if selected.numbers is None else len(selected.numbers)


def _after(snapshot: Snapshot, selection: list[Selected], skip: int) -> Iterator[Selected]:
    """Yield a selection without its first documents."""
    for selected in selection:
        if skip <= 0:
            yield selected
        elif skip < _size_of(selected):
            layout = contents_of(snapshot, selected.source).layout
            yield Selected(selected.source, layout.numbers[layout.mask(selected.numbers)][skip:])
        skip -= _size_of(selected)


def _read(snapshot: Snapshot, selection: Iterable[Selected]) -> Iterator[_Found]:
    """Yield the selected documents in order, without those that a `sentence_mask` leaves out."""
    tokenizer = snapshot.tokenizer
    for source, numbers, chosen in selection:
        contents = contents_of(snapshot, source)
        layout, text = contents.layout, SourceText(contents)
        wanted = layout.mask(numbers)
        if chosen is not None:
            wanted &= np.diff(bounds(chosen).take(bounds(layout.sentences))) > 0
        for rows in contents.numbered(layout.numbers[wanted]):
            places = layout.numbers.searchsorted(rows.numbers.astype(layout.numbers.dtype)).tolist()
            columns = places, *rows.figures.tolist(), rows.added_at, rows.fields
            for place, number, sentences, words, _, line, at, fields in zip(*columns, strict=True):
                cells = source.model, source.name, number, line, sentences, words, at
                parsed = checked_object(fields, "a document's fields")
                yield _Found(source, cells, parsed, text.document(place, tokenizer))


def _texts(snapshot: Snapshot, selection: list[Selected]) -> Iterator[Selected]:
    """Yield a selection without its count lists, and warn of those."""
    lists = []
    for selected in selection:
        source = selected.source
        if source.rows == 1 and SourceText(contents_of(snapshot, source)).is_count_list:
            lists.append(source.name)
        else:
            yield selected
    if lists:
        warn(f"passed over sources that have no text: {few(lists)}")


def _write_text(documents: Iterable[_Found], file: BinaryIO) -> None:
    """Write documents as plain text, each ending a line. A lone one is written just as it is."""
    gap, ending, count = "", "", 0
    for count, found in enumerate(documents, 1):  # noqa: B007
        file.write(gap.encode())
        for piece in filter(None, found.pieces):
            file.write(piece.replace("\0", " ").encode())
            ending = "" if piece.endswith("\n") else "\n"
        gap = ending + "\n" * (found.source.split == "sentences")  # which ends a paragraph
    if count > 1:
        file.write(ending.encode())


def _row(found: _Found, columns: dict[str, str]) -> Row:
    """Return a document as a table's row, given the column of each field."""
    row: Row = dict(zip(_OWN_COLUMNS, found.cells, strict=True))
    if len(text := found.text(limits.MAX_RECORD_CHARS + 1)) > limits.MAX_RECORD_CHARS:
        raise InputError(
            f"document {row['number']} of {found.source.name} is longer than the limit of "
            f"{limits.MAX_RECORD_CHARS:,} characters for a row; write it to a .txt file"
        )
    row.update((columns.get(name, name), value) for name, value in found.fields.items())
    row["text"] = text
    return row
