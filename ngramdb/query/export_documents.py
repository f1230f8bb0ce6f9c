"""Writing a store's documents to a table or a text file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any, BinaryIO

from ngramdb import limits
from ngramdb._util.batches import batches
from ngramdb._util.outfiles import Guard, output_file
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.spreadsheets import as_inert_text
from ngramdb.documents.fields import VIEW_COLUMNS, column_names, joined_kinds
from ngramdb.documents.texts import SourceText
from ngramdb.errors import InputError, require
from ngramdb.inputs.blocks import RecordBlock
from ngramdb.inputs.files import split_extension
from ngramdb.inputs.records import WholeRecord
from ngramdb.messages import few, warn
from ngramdb.outputs.registry import WRITERS, writer_for
from ngramdb.outputs.writer import NewColumn
from ngramdb.query.documents import Found, read_documents
from ngramdb.results import Document, ProgressCallback, Written
from ngramdb.settings import StrPath
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import field_kinds
from ngramdb.storage.selection import Selected, counted_once

_OWN_COLUMNS = [name for name in VIEW_COLUMNS if name != "fields"]
_NO_DOCUMENT = Document("", "", 0, 0, 0, 0, "", {}, "")  # gives an empty table its types
_BATCH_CHARS = 600_000
_ROW_CHARS = 100  # what a row weighs beside its text and fields


def write_documents(
    snapshot: Snapshot,
    selection: list[Selected],
    out: StrPath,
    guard: Guard,
    progress: ProgressCallback | None,
) -> Written:
    """Write the selected documents to a file, so that text which counts once is there once."""
    extension = split_extension(os.fspath(out))[1]
    require(
        extension in (".txt", *WRITERS),
        f"the output's name must end in one of .txt, {', '.join(WRITERS)}",
    )
    total = sum(source.rows if some is None else len(some) for source, some, _ in selection)
    meter = ProgressMeter(progress, "writing", total, "documents")

    def documents() -> Iterator[Found]:
        for found in read_documents(snapshot, counted_once(snapshot, _texts(snapshot, selection))):
            yield found
            meter.advance(1)

    with output_file(out, guard) as file:
        if extension == ".txt":
            _write_text(documents(), file)
        else:
            kinds = joined_kinds(map(field_kinds, {each.source.field_kinds for each in selection}))
            columns = column_names(kinds, [*VIEW_COLUMNS, "text"])
            _write_table(documents(), columns, extension in (".csv", ".tsv"), out, file)
    return Written(os.fspath(out), total, meter.done)


def _texts(snapshot: Snapshot, selection: list[Selected]) -> Iterator[Selected]:
    """Yield a selection without its count lists, and warn of those."""
    lists = []
    for selected in selection:
        source = selected.source
        if source.rows == 1 and SourceText(StoredContents(snapshot, source)).is_count_list:
            lists.append(source.name)
        else:
            yield selected
    if lists:
        warn(f"passed over sources that have no text: {few(lists)}")


def _write_text(documents: Iterable[Found], file: BinaryIO) -> None:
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


def _write_table(
    documents: Iterable[Found],
    columns: dict[str, str],
    for_spreadsheets: bool,
    out: StrPath,
    file: BinaryIO,
) -> None:
    """Write documents as the rows of a table, given the column of each field."""

    def record_of(document: Document) -> WholeRecord:
        row = {name: getattr(document, name) for name in _OWN_COLUMNS}
        row |= {columns.get(name, name): value for name, value in document.fields.items()}
        if for_spreadsheets:
            row = {as_inert_text(name): as_inert_text(value) for name, value in row.items()}
        return WholeRecord("", document.source, document.number, row=row)

    rows = ((record_of(found.document), _whole_text(found)) for found in documents)
    if for_spreadsheets:  # a NUL would make the file binary
        rows = ((record, text.replace("\0", " ")) for record, text in rows)
    head = list(islice(rows, 1))
    first = head[0][0] if head else record_of(_NO_DOCUMENT)
    with closing(writer_for(out)(file, [NewColumn("text", str)], first)) as writer:
        for batch in batches(chain(head, rows), _weight, _BATCH_CHARS):
            records, texts = zip(*batch, strict=True)
            writer.write(RecordBlock.of(records), [texts])
        writer.finish()


def _weight(row: tuple[WholeRecord, str]) -> int:
    """Return about how many characters a row takes."""
    cells: Any = row[0].row
    return _ROW_CHARS + len(row[1]) + sum(len(str(cell)) for cell in cells.values())


def _whole_text(found: Found) -> str:
    """Return a document's text, or raise InputError if it is too long for a table's row."""
    text = found.text(limits.MAX_RECORD_CHARS + 1)
    if len(text) > limits.MAX_RECORD_CHARS:
        raise InputError(
            f"document {found.document.number} of {found.source.name} is longer than the limit of "
            f"{limits.MAX_RECORD_CHARS:,} characters for a row; write it to a .txt file"
        )
    return text
