"""Giving fields to files from a table that has a row for each."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

from ngramdb.errors import InputError
from ngramdb.inputs.cells import column_key, typed_cell
from ngramdb.inputs.files import InputFile, Listing, path_text, slashed
from ngramdb.inputs.formats.reader import FileReader, reader_for
from ngramdb.inputs.options import ReadOptions
from ngramdb.inputs.records import DelimitedRow, Record, record_error, with_row
from ngramdb.messages import few, option, warn
from ngramdb.outputs.writer import row_of, rows_of
from ngramdb.settings import StrPath

_KEY = "file"


def with_fields(
    files: list[InputFile], table: StrPath, must_match: bool
) -> tuple[list[InputFile], str | None]:
    """Return some files, each with the fields of its row in a table or none, and its delimiter.

    Warn of files and rows that are left over. Raise InputError if a row is ambiguous, or if some
    row `must_match` a file and none does.
    """
    by_path, by_name = defaultdict(list), defaultdict(list)
    for place, file in enumerate(files):
        for path in {file.below or os.path.basename(file.path), file.path}:
            by_path[_comparable(path)].append(place)
        by_name[_comparable(os.path.basename(file.path))].append(place)
    found: dict[int, dict[str, Any]] = {}
    strays = []
    folder = os.path.dirname(os.path.abspath(table))
    reader, records = _read(table)
    for record, fields in _rows(reader, records):
        given = record.text.strip()
        places = by_path.get(_comparable(given)) or by_name.get(_comparable(given))
        places = places or by_path.get(_comparable(os.path.join(folder, given)), [])
        if len(places) > 1:
            rivals = few([str(files[place]) for place in places])
            raise record_error(record, f"{given!r} could be any of {rivals}; give more of its path")
        if not places:
            strays.append(given or f"line {record.line}")
        elif found.setdefault(places[0], fields) != fields:
            raise record_error(record, f"{files[places[0]]} has another row already; keep one")
    name = path_text(os.fspath(table))
    if must_match and not found:
        example = path_text(files[0].below or os.path.basename(files[0].path))
        raise InputError(
            f"no row of {name} matches a file, so nothing was written; its column {_KEY!r} must "
            f"hold paths such as {example!r}" + (f", but has {few(strays)}" if strays else "")
        )
    if lacking := [str(file) for place, file in enumerate(files) if place not in found]:
        warn(f"{name} has no row for {len(lacking):,} file(s): {few(lacking)}")
    if strays:
        warn(f"{name} has {len(strays):,} row(s) that match no file: {few(strays)}")
    files = [replace(file, fields=found.get(place, {})) for place, file in enumerate(files)]
    return files, reader.delimiter


def _comparable(path: str) -> str:
    """Return a path in the form that is compared, which is the same on every system."""
    return unicodedata.normalize("NFC", posixpath.normpath(slashed(path_text(path))))


def _read(table: StrPath) -> tuple[FileReader, list[Record]]:
    """Return a table's reader, and a record for each row, whose text is its `file`."""
    options = ReadOptions(text_column=(_KEY,), whole_rows=True)
    try:
        files = Listing(table, options).files
        if os.path.isdir(table) or files[0].format == "text":
            raise InputError("it must be one CSV, TSV, JSON Lines or Parquet file")
        with reader_for(files[0], options) as reader:
            records = list(reader.records())
    except InputError as error:
        raise InputError(
            f"cannot use {path_text(os.fspath(table))} for {option('fields')}, which takes a table "
            f"that is saved as UTF-8 and has a column {_KEY!r}: {_cause(error)}"
        ) from None
    for note in reader.notes:
        warn(note)
    return reader, records


def _rows(reader: FileReader, records: list[Record]) -> Iterator[tuple[Record, dict[str, Any]]]:
    """Yield each row that isn't blank, as its record and its other columns."""
    for record, row in zip(records, rows_of(list(map(_with_named_cells, records))), strict=True):
        fields = {
            name.strip(): value if reader.has_typed_cells else typed_cell(value)
            for name, value in row.items()
            if column_key(name) not in (_KEY, "")
        }
        if record.text.strip() or any(value is not None for value in fields.values()):
            yield record, fields


def _with_named_cells(record: Record) -> Record:
    """Return a row without the unnamed columns that a spreadsheet leaves, if it has any."""
    row = row_of(record)
    if not isinstance(row, DelimitedRow) or all(map(str.strip, row.names)):
        return record
    is_named = [bool(name.strip()) for name in row.names]
    names, cells = list(compress(row.names, is_named)), list(compress(row.cells, is_named))
    return with_row(record, row._replace(names=names, cells=cells))


def _cause(error: InputError) -> str:
    """Return an error's first sentence, without the advice about options that follows it."""
    return error.template.partition(". ")[0]
