"""Writing a store's documents to a table or a text file."""

import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ngramdb import limits
from ngramdb._util.outfiles import Guard, output_file
from ngramdb._util.progress import ProgressMeter
from ngramdb.documents.fields import VIEW_COLUMNS
from ngramdb.documents.texts import SourceText
from ngramdb.errors import InputError, require
from ngramdb.inputs.files import split_extension
from ngramdb.messages import few, warn
from ngramdb.outputs.dictionaries import Row, write_dictionaries
from ngramdb.outputs.registry import WRITERS
from ngramdb.query.documents import Found, read_documents
from ngramdb.results import Document, ProgressCallback, Written
from ngramdb.settings import StrPath
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.selection import Selected, counted_once, field_columns

_OWN_COLUMNS = [name for name in VIEW_COLUMNS if name != "fields"]
_NO_DOCUMENT = Document("", "", 0, 0, 0, 0, "", {}, "")  # gives an empty table its types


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
            columns = field_columns(selection, [*VIEW_COLUMNS, "text"])
            rows = (_row(each.document, _whole_text(each), columns) for each in documents())
            write_dictionaries(rows, _row(_NO_DOCUMENT, "", columns), out, file)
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


def _row(document: Document, text: str, columns: dict[str, str]) -> Row:
    """Return a document as a table's row, given the column of each field."""
    row = {name: getattr(document, name) for name in _OWN_COLUMNS}
    row |= {columns.get(name, name): value for name, value in document.fields.items()}
    return row | {"text": text}


def _whole_text(found: Found) -> str:
    """Return a document's text, or raise InputError if it is too long for a table's row."""
    text = found.text(limits.MAX_RECORD_CHARS + 1)
    if len(text) > limits.MAX_RECORD_CHARS:
        raise InputError(
            f"document {found.document.number} of {found.source.name} is longer than the limit of "
            f"{limits.MAX_RECORD_CHARS:,} characters for a row; write it to a .txt file"
        )
    return text
